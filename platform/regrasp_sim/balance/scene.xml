<mujoco model="balance">
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <geom type="box" contype="0" conaffinity="0" rgba="0.6 0.62 0.66 1"/>
    <joint armature="0.02" frictionloss="$joint_friction"/>
    <default class="free">
      <joint armature="0" frictionloss="0"/>
    </default>
    <default class="foot">
      <geom pos="0 0 -0.025" size="0.085 0.04 0.015" mass="0.5" contype="1" priority="1"
            solref="0.01 1" rgba="0.12 0.12 0.14 1"/>
    </default>
    <default class="hip"><position kp="$hip_gain" kv="120" forcerange="-150 150"/></default>
    <default class="leg"><position kp="30000" kv="800" forcerange="-900 900"/></default>
    <default class="ankle"><position kp="$ankle_gain" kv="220" forcerange="-60 60"/></default>
  </default>

  <worldbody>
    <geom name="floor" type="plane" pos="0 0 -0.3" size="0 0 1" rgba="0.75 0.75 0.72 1"/>
    <geom pos="3 0 0.7" size="0.05 3 1" rgba="0.85 0.82 0.75 1"/>
    <!-- The ground under the robot, which can sink and tilt. -->
    <body name="ground" gravcomp="1">
      <joint name="sink" class="free" type="slide" axis="0 0 1" stiffness="1e6" damping="3000"/>
      <joint name="slope" class="free" axis="0 1 0" stiffness="2e5" damping="2000"/>
      <inertial pos="0 0 0" mass="40" diaginertia="4 4 4"/>
      <geom pos="0 0 -0.04" size="1.2 0.5 0.04" conaffinity="1" rgba="0.45 0.6 0.45 1"/>
    </body>
    <!-- It moves in the x-z plane. Each leg telescopes, and its joint is its length. -->
    <body name="base_link">
      <joint name="x" class="free" type="slide" axis="1 0 0"/>
      <joint name="z" class="free" type="slide" axis="0 0 1"/>
      <joint name="pitch" class="free" axis="0 1 0"/>
      <geom pos="0 0 0.12" size="0.09 0.14 0.18" mass="$mass" rgba="0.25 0.45 0.75 1"/>
      <geom pos="0 0 0.31" size="0.55 0.14 0.008" mass="0.3"/>
      <site name="imu"/>
      <site name="camera" pos="0.1 0 0.2" xyaxes="0 -1 0  -0.34 0 -0.94"/>
      <body name="left_thigh" pos="0 0.09 0">
        <joint name="left_hip" axis="0 1 0"/>
        <geom pos="0 0 -0.15" size="0.035 0.03 0.15" mass="1"/>
        <body name="left_shin">
          <joint name="left_leg" type="slide" axis="0 0 -1"/>
          <geom pos="0 0 0.2" size="0.02 0.02 0.2" mass="0.6"/>
          <body name="left_foot">
            <joint name="left_ankle" axis="0 1 0"/>
            <geom name="left_foot" class="foot"/>
            <site name="left_foot"/>
          </body>
        </body>
      </body>
      <body name="right_thigh" pos="0 -0.09 0">
        <joint name="right_hip" axis="0 1 0"/>
        <geom pos="0 0 -0.15" size="0.035 0.03 0.15" mass="1"/>
        <body name="right_shin">
          <joint name="right_leg" type="slide" axis="0 0 -1"/>
          <geom pos="0 0 0.2" size="0.02 0.02 0.2" mass="0.6"/>
          <body name="right_foot">
            <joint name="right_ankle" axis="0 1 0"/>
            <geom name="right_foot" class="foot"/>
            <site name="right_foot"/>
          </body>
        </body>
      </body>
      <body name="load" pos="0 0 0.39">
        <joint name="tray" class="free" type="slide" axis="1 0 0" stiffness="20000" damping="500"/>
        <geom size="0.08 0.1 0.07" mass="$load_mass" rgba="0.9 0.65 0.15 1"/>
      </body>
    </body>
  </worldbody>

  <actuator>
    <position joint="left_hip" class="hip"/>
    <position joint="left_leg" class="leg"/>
    <position joint="left_ankle" class="ankle"/>
    <position joint="right_hip" class="hip"/>
    <position joint="right_leg" class="leg"/>
    <position joint="right_ankle" class="ankle"/>
  </actuator>

  <!-- In the order of the fields of ground.STATE. -->
  <sensor>
    <jointpos joint="left_hip"/> <jointpos joint="left_leg"/>
    <jointpos joint="left_ankle"/> <jointpos joint="right_hip"/>
    <jointpos joint="right_leg"/> <jointpos joint="right_ankle"/>
    <jointvel joint="left_hip"/> <jointvel joint="left_leg"/>
    <jointvel joint="left_ankle"/> <jointvel joint="right_hip"/>
    <jointvel joint="right_leg"/> <jointvel joint="right_ankle"/>
    <jointactuatorfrc joint="left_hip"/> <jointactuatorfrc joint="left_leg"/>
    <jointactuatorfrc joint="left_ankle"/> <jointactuatorfrc joint="right_hip"/>
    <jointactuatorfrc joint="right_leg"/> <jointactuatorfrc joint="right_ankle"/>
    <gyro site="imu"/> <accelerometer site="imu"/>
    <force site="left_foot"/> <torque site="left_foot"/>
    <force site="right_foot"/> <torque site="right_foot"/>
  </sensor>
</mujoco>
