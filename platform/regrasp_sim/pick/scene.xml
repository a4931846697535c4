<mujoco model="pick">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="30"/>
  <default>
    <geom solref="0.005 1" solimp="0.95 0.99 0.001" friction="0.6"/>
    <default class="shell">
      <geom type="box" contype="0" conaffinity="0" rgba="0.6 0.62 0.66 1"/>
    </default>
    <default class="gantry">
      <joint type="slide" frictionloss="$gantry_friction"/>
    </default>
    <default class="finger">
      <joint type="slide" armature="0.3" damping="20"/>
      <geom type="box" size="$pad_half_width 0.004 $pad_half_height" mass="0.03" priority="1"
            solref="0.012 1" solimp="0.9 0.95 0.001"
            contype="2" conaffinity="1" rgba="0.12 0.12 0.14 1"/>
      <position kp="3000" forcerange="-20 20"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" type="plane" size="0 0 1" rgba="0.82 0.76 0.64 1"/>
    <geom name="target" class="shell" pos="$target_x $target_y 0" size="0.11 0.05 0.0003"
          rgba="0.3 0.65 0.4 1"/>
    <!-- The gantry's joints are the position of the point between the pads. -->
    <body name="base_link">
      <body name="bridge" gravcomp="1">
        <joint name="gantry_x" class="gantry" axis="1 0 0"/>
        <inertial pos="0 0 0.2" mass="0.01" diaginertia="1e-4 1e-4 1e-4"/>
        <body name="trolley" gravcomp="1">
          <joint name="gantry_y" class="gantry" axis="0 1 0"/>
          <inertial pos="0 0 0.2" mass="0.01" diaginertia="1e-4 1e-4 1e-4"/>
          <body name="mast" gravcomp="1">
            <joint name="gantry_z" class="gantry" axis="0 0 1"/>
            <geom class="shell" pos="0 0 0.25" size="0.012 0.012 0.155" mass="2.5"/>
            <body name="tool" gravcomp="1">
              <joint name="wrist_yaw" axis="0 0 1" armature="0.02"/>
              <site name="tool"/>
              <site name="wrist" pos="0 0 0.1"/>
              <site name="camera" pos="0.06 -0.15 0.09" xyaxes="0.928 0.371 0  0.2 -0.5 -0.843"/>
              <geom name="palm" class="shell" pos="0 0 0.08" size="0.02 0.05 0.012" mass="0.2"
                    contype="4"/>
              <body name="left" gravcomp="1">
                <joint name="finger_left" class="finger" axis="0 1 0"/>
                <geom name="left_pad" class="finger" pos="0 0.004 0"/>
                <geom class="shell" pos="0 0.006 0.042" size="0.007 0.003 0.027" mass="0.01"/>
                <site name="left_pad" type="box" pos="0 0.002 0" size="0.014 0.008 0.019"/>
              </body>
              <body name="right" gravcomp="1">
                <joint name="finger_right" class="finger" axis="0 -1 0"/>
                <geom name="right_pad" class="finger" pos="0 -0.004 0"/>
                <geom class="shell" pos="0 -0.006 0.042" size="0.007 0.003 0.027" mass="0.01"/>
                <site name="right_pad" type="box" pos="0 -0.002 0" size="0.014 0.008 0.019"/>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
    <body name="object" pos="$object_x $object_y $half_height" euler="0 0 $object_yaw">
      <freejoint/>
      <inertial pos="$mass_offset 0 0" mass="$mass" diaginertia="$inertia"/>
      <geom name="object" type="box" size="$half_length $half_width $half_height" rgba="$colour 1"/>
      <site name="object"/>
    </body>
    <!-- A forearm, which reaches across the robot's way and yields when it is pushed. -->
    <body name="person" pos="$person_x 0.9 0.19" gravcomp="1">
      <joint name="yield" type="slide" axis="1 0 0" stiffness="$person_stiffness" damping="40"/>
      <joint name="reach" type="slide" axis="0 -1 0"/>
      <geom name="person" type="capsule" fromto="0 0 0  0 0.45 0" size="0.035" mass="1.5"
            contype="0" conaffinity="4" condim="1" priority="2" solref="0.03 1"
            rgba="0.25 0.3 0.55 1"/>
      <site name="person" type="box" pos="0 0.22 0" size="0.05 0.3 0.05"/>
    </body>
  </worldbody>

  <contact>
    <exclude body1="left" body2="right"/>
  </contact>
  <equality>
    <joint joint1="finger_left" joint2="finger_right" solref="0.005 1"/>
  </equality>

  <actuator>
    <position name="gantry_x" joint="gantry_x" kp="$gantry_gain" kv="300"/>
    <position name="gantry_y" joint="gantry_y" kp="$gantry_gain" kv="300"/>
    <position name="gantry_z" joint="gantry_z" kp="$gantry_gain" kv="200"/>
    <position name="wrist_yaw" joint="wrist_yaw" kp="80" kv="2"/>
    <position name="finger_left" joint="finger_left" class="finger"/>
    <position name="finger_right" joint="finger_right" class="finger"/>
    <position joint="reach" kp="150" kv="30"/>
  </actuator>

  <!-- In the order of the fields of cell.STATE. -->
  <sensor>
    <jointpos joint="gantry_x"/> <jointpos joint="gantry_y"/> <jointpos joint="gantry_z"/>
    <jointpos joint="wrist_yaw"/> <jointpos joint="finger_left"/> <jointpos joint="finger_right"/>
    <jointvel joint="gantry_x"/> <jointvel joint="gantry_y"/> <jointvel joint="gantry_z"/>
    <jointvel joint="wrist_yaw"/> <jointvel joint="finger_left"/> <jointvel joint="finger_right"/>
    <jointactuatorfrc joint="gantry_x"/> <jointactuatorfrc joint="gantry_y"/>
    <jointactuatorfrc joint="gantry_z"/> <jointactuatorfrc joint="wrist_yaw"/>
    <jointactuatorfrc joint="finger_left"/> <jointactuatorfrc joint="finger_right"/>
    <force site="wrist"/> <torque site="wrist"/>
    <gyro site="wrist"/> <accelerometer site="wrist"/>
    <touch site="left_pad"/> <touch site="right_pad"/>
    <framepos objtype="site" objname="tool" reftype="site" refname="object"/>
    <framexaxis objtype="site" objname="tool" reftype="site" refname="object"/>
    <framelinvel objtype="site" objname="tool" reftype="site" refname="object"/>
    <frameangvel objtype="site" objname="tool" reftype="site" refname="object"/>
    <touch site="person"/>
  </sensor>
</mujoco>
