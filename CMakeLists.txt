cmake_minimum_required(VERSION 3.16)
project(traj_predictor)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages}
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs)

# rosidl exports NumPy's include directory, which CMake rejects when the venv is in the checkout.
set(bindings ${PROJECT_NAME}__rosidl_generator_py)
get_target_property(includes ${bindings} INTERFACE_INCLUDE_DIRECTORIES)
if(includes)
  set_target_properties(${bindings} PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${includes}>")
endif()

# rosidl has already called ament_python_install_package(traj_predictor), and a second call
# conflicts with it, so the modules are installed into the directory of the generated ones.
install(DIRECTORY ${PROJECT_NAME}/ DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}"
  PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE PATTERN "msg" EXCLUDE)
# In the checkout io/bags/msg is a symlink to msg/, which a copy would break.
install(FILES ${messages} DESTINATION "${PYTHON_INSTALL_DIR}/${PROJECT_NAME}/io/bags/msg")
install(DIRECTORY launch config DESTINATION share/${PROJECT_NAME}
  PATTERN "__pycache__" EXCLUDE PATTERN "*.pyc" EXCLUDE)

function(install_executable name module destination)
  configure_file(resource/executable.py.in "executables/${name}" @ONLY)
  install(PROGRAMS "${CMAKE_CURRENT_BINARY_DIR}/executables/${name}" DESTINATION ${destination})
endfunction()

# Each ros/NAME_node.py becomes the executable NAME_node.
file(GLOB nodes CONFIGURE_DEPENDS ${PROJECT_NAME}/ros/*_node.py)
foreach(source ${nodes})
  get_filename_component(node "${source}" NAME_WE)
  install_executable(${node} ros.${node} lib/${PROJECT_NAME})
endforeach()
install_executable(traj-predictor cli.main bin)

if(BUILD_TESTING)
  find_package(ament_cmake_pytest REQUIRED)
  # The interpreter that runs the nodes, which has the pip dependencies.
  find_program(NODE_PYTHON python3)
  file(GLOB tests CONFIGURE_DEPENDS test/ros/test_*.py)
  foreach(source ${tests})
    get_filename_component(name "${source}" NAME_WE)
    # Humble's pytest 6 lacks the pythonpath option. Running outside the checkout imports the
    # installed package.
    ament_add_pytest_test(${name} "${source}" PYTHON_EXECUTABLE "${NODE_PYTHON}" TIMEOUT 600
      APPEND_ENV "PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}/test"
      WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endforeach()
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
