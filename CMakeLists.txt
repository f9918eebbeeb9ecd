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

# The messages are compiled for one Python, so the executables start that one whatever the PATH.
# A wheel is built by a Python that is gone afterwards; it uses that of the prefix it ends up in.
if(SOFTBOT_WHEEL)
  set(choose_python [[
python="$(dirname "$0")/../../bin/python3"
[ -x "$python" ] || python=python3]])
else()
  set(choose_python "python=\"${Python3_EXECUTABLE}\"")
endif()

function(install_executable name program)
  set(script ${PROJECT_BINARY_DIR}/executables/${name})
  configure_file(cmake/executable.py.in ${script} @ONLY FILE_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
  install(PROGRAMS ${script} DESTINATION lib/${PROJECT_NAME})
endfunction()

install_executable(softbot "from softbot_models.cli.main import main
raise SystemExit(main())")
foreach(node arm_simulator backbone_planner backbone_predictor contact_monitor deflection_server)
  install_executable(${node} "from softbot_models.nodes.runner import main
raise SystemExit(main('${node}'))")
endforeach()
install_executable(follow_path.py "from runpy import run_path
from softbot_models.files import shipped
run_path(str(shipped('examples/follow_path.py')), run_name='__main__')")

install(DIRECTORY config examples launch resource DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE)

if(BUILD_TESTING)
  # ament_add_pytest_test would add no test where pytest is missing; this fails there instead.
  # It runs in the build folder, since the source folder would hide the generated messages.
  set(results ${AMENT_TEST_RESULTS_DIR}/${PROJECT_NAME}/pytest.xunit.xml)
  ament_add_test(pytest
    COMMAND ${Python3_EXECUTABLE} -u -m pytest ${PROJECT_SOURCE_DIR}/test
      -o cache_dir=${PROJECT_BINARY_DIR}/pytest_cache --junit-xml=${results}
    RESULT_FILE ${results}
    WORKING_DIRECTORY ${PROJECT_BINARY_DIR}
    TIMEOUT 3600)
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
