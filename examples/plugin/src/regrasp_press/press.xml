<!-- The press's ram, with the bearing on its nose. The fit is the joint's dry friction. -->
<mujoco model="press">
  <option timestep="0.004" integrator="implicitfast"/>
  <worldbody>
    <body name="ram" pos="0 0 0.3">
      <joint name="stroke" type="slide" axis="0 0 -1" range="-0.01 0.05" frictionloss="1000"
             solreffriction="0.008 1" solimpfriction="0.9999 0.9999"/>
      <geom type="cylinder" size="0.05 0.2" mass="25"/>
    </body>
  </worldbody>
  <actuator>
    <position name="cylinder" joint="stroke" kp="1e6" kv="2e4"/>
  </actuator>
</mujoco>
