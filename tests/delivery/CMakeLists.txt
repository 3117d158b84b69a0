# The CMake consumer. ROUTE is "package", "subdirectory" or "fetch".
cmake_minimum_required(VERSION 3.16)
project(consumer C CXX)

if(ROUTE STREQUAL "package")
  find_package(wane ${WANTED_VERSION} CONFIG REQUIRED)
  find_package(wane CONFIG REQUIRED)  # A second search must do no harm.
elseif(ROUTE STREQUAL "subdirectory")
  add_subdirectory("${WANE_SOURCE}" wane)
else()
  include(FetchContent)
  FetchContent_Declare(wane SOURCE_DIR "${WANE_SOURCE}")
  FetchContent_MakeAvailable(wane)
endif()

add_executable(shared app.c)
target_link_libraries(shared PRIVATE wane::wane)

configure_file(app.c app.cpp COPYONLY)
add_executable(static "${PROJECT_BINARY_DIR}/app.cpp")
target_link_libraries(static PRIVATE wane::wane_static)

add_library(plugin MODULE app.c)
target_link_libraries(plugin PRIVATE wane::wane_static)
