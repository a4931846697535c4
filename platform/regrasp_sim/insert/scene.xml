<mujoco model="insert">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic"/>
  <default>
    <geom type="box" solref="0.004 1" solimp="0.98 0.999 0.001" friction="$friction"
          contype="0" conaffinity="0" rgba="0.6 0.62 0.66 1"/>
    <default class="part">
      <geom conaffinity="1" rgba="0.25 0.45 0.75 1"/>
    </default>
    <default class="gantry">
      <joint type="slide" frictionloss="$gantry_friction"/>
    </default>
  </default>

  <worldbody>
    <geom name="table" type="plane" pos="0 0 -0.05" size="0 0 1" rgba="0.82 0.76 0.64 1"/>
    <!-- The part's origin is the middle of the hole's mouth. -->
    <body name="part" pos="$part_x $part_y 0" euler="0 $part_tilt 0">
      <geom class="part" pos="$wall 0 -0.025" size="0.02 0.051 0.025"/>
      <geom class="part" pos="-$wall 0 -0.025" size="0.02 0.051 0.025"/>
      <geom class="part" pos="0 $wall -0.025" size="0.051 0.02 0.025"/>
      <geom class="part" pos="0 -$wall -0.025" size="0.051 0.02 0.025"/>
    </body>
    <body name="chip" mocap="true" pos="$part_x $part_y $chip_z">
      <geom class="part" pos="0 0 -0.004" size="0.009 0.009 0.004" rgba="0.5 0.3 0.15 1"/>
    </body>
    <!-- The gantry's joints are the position of the peg's tip. -->
    <body name="base_link">
      <body name="bridge" gravcomp="1">
        <joint name="gantry_x" class="gantry" axis="1 0 0"/>
        <inertial pos="0 0 0.2" mass="0.01" diaginertia="1e-4 1e-4 1e-4"/>
        <body name="trolley" gravcomp="1">
          <joint name="gantry_y" class="gantry" axis="0 1 0"/>
          <inertial pos="0 0 0.2" mass="0.01" diaginertia="1e-4 1e-4 1e-4"/>
          <body name="mast" gravcomp="1">
            <joint name="gantry_z" class="gantry" axis="0 0 1"/>
            <geom pos="0 0 0.25" size="0.012 0.012 0.155" mass="2"/>
            <body name="tool" gravcomp="1">
              <joint name="wrist_pitch" axis="0 1 0" armature="0.01"/>
              <site name="wrist" pos="0 0 0.09"/>
              <site name="camera" pos="0 -0.09 0.075" xyaxes="1 0 0  0 -0.66 -0.75"/>
              <geom pos="0 0 0.08" size="0.02 0.02 0.012" mass="0.2"/>
              <geom name="peg" pos="0 0 0.035" size="0.01 0.01 0.035" mass="$peg_mass" contype="1"
                    rgba="0.9 0.65 0.15 1"/>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="gantry_x" kp="$side_gain" kv="300"/>
    <position joint="gantry_y" kp="$side_gain" kv="300"/>
    <position joint="gantry_z" kp="$push_gain" kv="150"/>
    <position joint="wrist_pitch" kp="150" kv="1"/>
  </actuator>

  <!-- In the order of the fields of robot.STATE. -->
  <sensor>
    <jointpos joint="gantry_x"/> <jointpos joint="gantry_y"/> <jointpos joint="gantry_z"/>
    <jointpos joint="wrist_pitch"/>
    <jointvel joint="gantry_x"/> <jointvel joint="gantry_y"/> <jointvel joint="gantry_z"/>
    <jointvel joint="wrist_pitch"/>
    <jointactuatorfrc joint="gantry_x"/> <jointactuatorfrc joint="gantry_y"/>
    <jointactuatorfrc joint="gantry_z"/> <jointactuatorfrc joint="wrist_pitch"/>
    <force site="wrist"/> <torque site="wrist"/>
    <gyro site="wrist"/> <accelerometer site="wrist"/>
  </sensor>
</mujoco>
