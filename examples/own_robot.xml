<!-- A three-joint arm that carries a tool over a table. Its motors take torques. -->
<mujoco model="own_robot">
  <option timestep="0.004"/>
  <default>
    <joint damping="0.3" armature="0.02"/>
    <geom type="capsule" size="0.03" density="800"/>
    <motor ctrlrange="-60 60"/>
  </default>
  <worldbody>
    <geom name="table" type="plane" size="1 1 0.1"/>
    <body name="turret" pos="0 0 0.25">
      <joint name="pan" axis="0 0 1" range="-150 150"/>
      <geom type="sphere" size="0.06"/>
      <body name="upper_arm">
        <joint name="shoulder" axis="0 1 0" range="-100 60"/>
        <geom fromto="0 0 0 0.3 0 0"/>
        <body name="forearm" pos="0.3 0 0">
          <joint name="elbow" axis="0 1 0" range="-140 140"/>
          <geom fromto="0 0 0 0.25 0 0"/>
          <body name="tool" pos="0.28 0 0">
            <geom type="box" size="0.03 0.03 0.03" mass="0.3"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor name="pan" joint="pan"/>
    <motor name="shoulder" joint="shoulder"/>
    <motor name="elbow" joint="elbow"/>
  </actuator>
</mujoco>
