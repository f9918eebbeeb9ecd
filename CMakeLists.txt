# The one description of the build: colcon runs it directly, and pip through setup.py.
cmake_minimum_required(VERSION 3.20)
project(softbot_models)

set(interface_dependencies builtin_interfaces geometry_msgs std_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(service_msgs QUIET)  # absent from Humble
foreach(dependency IN LISTS interface_dependencies)
  find_package(${dependency} REQUIRED)
endforeach()

# The rclpy wheels' targets name include folders of the machine that built them.
foreach(dependency IN LISTS interface_dependencies ITEMS service_msgs)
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

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${interface_dependencies})

# rosidl owns the Python package and its __init__.py, so ament_python_install_package would clash.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
  PATTERN *.pyc EXCLUDE
  PATTERN ${PROJECT_NAME}/__init__.py EXCLUDE)

function(install_executable name module argument)
  set(script ${PROJECT_BINARY_DIR}/executables/${name})
  configure_file(cmake/executable.py.in ${script} @ONLY FILE_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${script} DESTINATION lib/${PROJECT_NAME})
endfunction()

install_executable(softbot cli.main "")
foreach(node arm_simulator backbone_planner backbone_predictor contact_monitor deflection_server)
  install_executable(${node} nodes.runner "'${node}'")
endforeach()

install(PROGRAMS examples/follow_path.py DESTINATION lib/${PROJECT_NAME})

install(DIRECTORY config launch resource DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE)

ament_export_dependencies(rosidl_default_runtime)
ament_package()
