# Finds the message generators, and the packages that our messages use: ${interface_dependencies}.
set(interface_dependencies builtin_interfaces geometry_msgs std_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs QUIET)  # rosidl adds it to a package with an action, and then requires it
find_package(service_msgs QUIET)  # absent from Humble
foreach(dependency IN LISTS interface_dependencies)
  find_package(${dependency} REQUIRED)
endforeach()

# The rclpy wheels' targets name include folders of the machine that built them.
foreach(dependency IN LISTS interface_dependencies
    ITEMS action_msgs service_msgs unique_identifier_msgs)
  set(target ${dependency}::${dependency}__rosidl_generator_py)
  if(TARGET ${target})
    get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
    set(existing "")
    foreach(folder IN LISTS folders)
      if(EXISTS "${folder}")
        list(APPEND existing "${folder}")
      endif()
    endforeach()
    set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${existing}")
  endif()
endforeach()
