<mujoco>
  <option timestep="0.002" integrator="implicitfast"/>
  <default>
    <geom type="capsule" size="0.02" fromto="0 0 0 0.3 0 0" mass="1" contype="0"/>
    <joint axis="0 1 0" armature="0.05" frictionloss="0.3" damping="0.1"/>
  </default>
  <worldbody>
    <body name="base" pos="0 0 1">
      <body name="upper_arm">
        <joint name="shoulder"/>
        <geom/>
        <body name="forearm" pos="0.3 0 0">
          <joint name="elbow"/>
          <geom/>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <position joint="shoulder" kp="400" kv="10"/>
    <position joint="elbow" kp="200" kv="4"/>
  </actuator>
</mujoco>
