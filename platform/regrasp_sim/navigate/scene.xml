<mujoco model="navigate">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast" cone="elliptic"/>
  <default>
    <geom type="box" contype="0" conaffinity="0" rgba="0.6 0.62 0.66 1"/>
    <default class="wheel">
      <joint axis="0 1 0" armature="0.01" frictionloss="$wheel_friction"/>
      <geom type="sphere" size="0.08" mass="0.5" contype="1" priority="1" rgba="0.12 0.12 0.14 1"/>
    </default>
    <default class="caster">
      <geom type="sphere" size="0.03" mass="0.1" contype="1" condim="1" priority="1"/>
    </default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" size="0 0 1" conaffinity="1" rgba="0.75 0.75 0.72 1"/>
    <geom pos="2 2.1 0.6" size="5 0.05 0.6" conaffinity="2" rgba="0.85 0.82 0.75 1"/>
    <geom pos="2 -2.1 0.6" size="5 0.05 0.6" conaffinity="2" rgba="0.85 0.82 0.75 1"/>
    <geom name="spill" pos="$spill_x 0 0" size="$spill_half 0.9 0.0005" rgba="0.62 0.66 0.7 1"/>
    <!-- It lies below the laser's plane, and gives a little. -->
    <geom name="low" pos="$low_x $low_y 0.04" size="0.05 0.12 0.04" conaffinity="2" condim="1"
          priority="1" solref="-$low_stiffness -6" rgba="0.55 0.45 0.3 1"/>
    <body name="cart" mocap="true" pos="$cart_x $cart_y 0.3">
      <geom name="cart" size="0.2 $cart_half 0.3" conaffinity="2" rgba="0.85 0.5 0.15 1"/>
    </body>
    <body name="person" mocap="true" pos="$person_x $person_y 0.85">
      <geom name="person" type="capsule" size="0.16 0.68" conaffinity="2" rgba="0.25 0.3 0.55 1"/>
    </body>
    <body name="base_link" pos="0 $start_y 0.08">
      <freejoint/>
      <geom name="shell" type="cylinder" pos="0 0 0.02" size="0.22 0.06" mass="$mass" contype="2"
            rgba="0.25 0.45 0.75 1"/>
      <geom class="caster" pos="0.18 0 -0.0495"/>
      <geom class="caster" pos="-0.18 0 -0.0495"/>
      <site name="imu"/>
      <site name="laser" pos="0.1 0 0.17"/>
      <site name="camera" pos="0.2 0 0.25" xyaxes="0 -1 0  -0.26 0 -0.966"/>
      <body name="left_wheel" pos="0 0.17 0">
        <joint name="left_wheel" class="wheel"/>
        <geom name="left_wheel" class="wheel"/>
      </body>
      <body name="right_wheel" pos="0 -0.17 0">
        <joint name="right_wheel" class="wheel"/>
        <geom name="right_wheel" class="wheel"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <velocity joint="left_wheel" kv="$wheel_gain" forcerange="-3 3"/>
    <velocity joint="right_wheel" kv="$wheel_gain" forcerange="-3 3"/>
  </actuator>

  <!-- In the order of the fields of robot.STATE. -->
  <sensor>
    <jointpos joint="left_wheel"/> <jointpos joint="right_wheel"/>
    <jointvel joint="left_wheel"/> <jointvel joint="right_wheel"/>
    <jointactuatorfrc joint="left_wheel"/> <jointactuatorfrc joint="right_wheel"/>
    <gyro site="imu"/> <accelerometer site="imu"/>
    <velocimeter site="imu"/>
  </sensor>
</mujoco>
