# The one message of tf2_msgs that /tf carries, for the ROS wheels, which lack that package.
cmake_minimum_required(VERSION 3.20)
project(tf2_msgs)

include(../find_interfaces.cmake)
rosidl_generate_interfaces(${PROJECT_NAME} msg/TFMessage.msg DEPENDENCIES geometry_msgs)
ament_package()
