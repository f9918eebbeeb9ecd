rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 12000000000
  files:
  - duration:
      nanoseconds: 12000000000
    message_count: 1202
    path: example_bag.mcap
    starting_time:
      nanoseconds_since_epoch: 1000000000
  message_count: 1202
  relative_file_paths:
  - example_bag.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1000000000
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 601
    topic_metadata:
      name: /markers
      offered_qos_profiles: ''
      serialization_format: cdr
      type: geometry_msgs/msg/PoseArray
      type_description_hash: 
        RIHS01_af0cc36d190e104d546d168d6b39df04fa4b4ccecf59cb4c9ed328d3d5004aa0
  - message_count: 601
    topic_metadata:
      name: /tendon_tensions
      offered_qos_profiles: ''
      serialization_format: cdr
      type: softbot_models/msg/TendonTensions
      type_description_hash: 
        RIHS01_9fb4ba6c1bfb94e71b1559ac36b79e6abbc7542cb4c62764ed1c9a70224553f9
  version: 8
