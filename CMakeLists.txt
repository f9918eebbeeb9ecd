# The one description of the build: colcon runs it directly, and pip through setup.py.
cmake_minimum_required(VERSION 3.20)
project(softbot_models)

include(cmake/find_interfaces.cmake)
file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  action/*.action msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${interface_dependencies})

# Most of a generated file's compile time goes into the same headers, so these libraries are each
# compiled as one file. The others are quick, and generator_c's files repeat private names.
# This depends on the generated code, so it is done only with pip's pinned generators, Kilted's.
if(SOFTBOT_WHEEL AND rosidl_default_generators_VERSION VERSION_EQUAL 1.7.1)
  foreach(library generator_py typesupport_cpp typesupport_fastrtps_c typesupport_fastrtps_cpp
      typesupport_introspection_cpp)
    set(target ${PROJECT_NAME}__rosidl_${library})
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
    target_compile_options(${target} PRIVATE -Wno-redundant-decls)
  endforeach()
endif()

# rosidl owns the Python package and its __init__.py, so ament_python_install_package would clash.
ament_get_python_install_dir(python_dir)
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
  PATTERN *.pyc EXCLUDE
  PATTERN ${PROJECT_NAME}/__init__.py EXCLUDE)

# The ROS wheels have no tf2_msgs, so on them its TFMessage is built here. Any other ROS has the
# whole package, which a part of it must not hide.
find_package(tf2_msgs QUIET)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import ros_wheels_bootstrapper"
  RESULT_VARIABLE wheels_missing OUTPUT_QUIET ERROR_QUIET)
if(SOFTBOT_WHEEL OR NOT (tf2_msgs_FOUND OR wheels_missing))
  include(ExternalProject)
  set(tf2_prefix ${PROJECT_BINARY_DIR}/tf2_msgs_install)
  ExternalProject_Add(tf2_msgs_for_wheels
    SOURCE_DIR ${PROJECT_SOURCE_DIR}/cmake/tf2_msgs
    CMAKE_ARGS -Wno-dev -DBUILD_TESTING=OFF -DCMAKE_BUILD_TYPE=Release
      -DCMAKE_INSTALL_MESSAGE=NEVER -DCMAKE_INSTALL_PREFIX=${tf2_prefix}
      -DPYTHON_INSTALL_DIR=python -DPython3_EXECUTABLE=${Python3_EXECUTABLE}
    INSTALL_COMMAND ${CMAKE_COMMAND} --install . --strip)
  install(DIRECTORY ${tf2_prefix}/python/tf2_msgs/ DESTINATION ${python_dir}/tf2_msgs
    PATTERN __pycache__ EXCLUDE)
  install(DIRECTORY ${tf2_prefix}/lib/ DESTINATION lib)
endif()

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
foreach(node arm_simulator backbone_planner backbone_predictor contact_monitor deflection_server
    tip_controller)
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
