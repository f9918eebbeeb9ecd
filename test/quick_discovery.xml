<?xml version="1.0" encoding="UTF-8"?>
<!-- Two Fast DDS participants that miss each other's first announcements meet at the next one.
     By default that comes after 3 s, which would make the node tests slow and uneven. -->
<profiles xmlns="http://www.eprosima.com">
  <participant profile_name="quick_discovery" is_default_profile="true">
    <rtps>
      <builtin>
        <discovery_config>
          <leaseAnnouncement><sec>0</sec><nanosec>250000000</nanosec></leaseAnnouncement>
        </discovery_config>
      </builtin>
    </rtps>
  </participant>
</profiles>
