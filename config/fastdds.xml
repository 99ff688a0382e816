<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS's default shared-memory segment holds 512 KiB, so larger best-effort images are lost.
     Export this for the camera driver and for the graph:
       export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix vpr_complement)/share/vpr_complement/config/fastdds.xml

     This only adds a larger segment, and leaves the network to ROS. Do not name a UDP or TCP transport
     here: ROS_LOCALHOST_ONLY turns off the built-in transports, but not those that a profile adds. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>memory</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>memory</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
