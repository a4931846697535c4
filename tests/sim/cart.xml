<mujoco>
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <body name="cart">
      <joint name="rail" type="slide" axis="1 0 0" damping="40"/>
      <geom size="0.05" mass="1"/>
    </body>
  </worldbody>
  <actuator><position joint="rail" kp="100"/></actuator>
</mujoco>
