cmake_minimum_required(VERSION 3.25)
project(serried LANGUAGES C CXX)

option(SERRIED_BUILD_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(fmt REQUIRED)
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config REQUIRED)

function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "Serried needs LLVM 19 or newer, but ${LLVM_CONFIG} is ${llvm_version}")
endif()
ask_llvm(llvm_headers --includedir)
ask_llvm(llvm_libraries --link-static --libfiles orcjit passes native)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
list(FILTER sources EXCLUDE REGEX "/src/python/[^/]*$")
add_library(serried STATIC ${sources})
target_include_directories(serried PUBLIC include src)
target_include_directories(serried SYSTEM PRIVATE ${llvm_headers})
# The interpreter must round as generated code does.
target_compile_options(serried PUBLIC -Wall -Wextra -ffp-contract=off
                                      -ffile-prefix-map=${CMAKE_SOURCE_DIR}/=)
target_link_libraries(serried PUBLIC fmt::fmt PRIVATE ${llvm_libraries} z zstd ${CMAKE_DL_LIBS})
# Triton and others load their own LLVM into the same process, so none of ours may be visible.
target_link_options(serried INTERFACE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS src/python/*.cpp)
  nanobind_add_module(_core NB_SUPPRESS_WARNINGS ${binding_sources})
  target_link_libraries(_core PRIVATE serried)
  install(TARGETS _core LIBRARY DESTINATION serried)
endif()

if(SERRIED_BUILD_TESTS)
  find_package(GTest REQUIRED)
  file(GLOB test_sources CONFIGURE_DEPENDS tests/cpp/*.cpp)
  add_executable(serried_tests ${test_sources})
  target_link_libraries(serried_tests PRIVATE serried GTest::gtest_main GTest::gmock)
endif()
