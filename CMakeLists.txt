cmake_minimum_required(VERSION 3.18...3.31)
project(leastloss LANGUAGES CXX)

option(LEASTLOSS_WERROR "Treat compiler warnings as errors" OFF)
set(LEASTLOSS_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize")
option(LEASTLOSS_DRIVER "Build the tests' driver of the search, and not the Python module" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "leastloss needs GCC or Clang, as its kernels use their vector types. "
    "On Windows, install Visual Studio's Clang tools, and set CMAKE_GENERATOR_TOOLSET=ClangCL.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Threads REQUIRED)

add_library(options INTERFACE)
# Fused multiply-adds would round differently on different processors.
if(MSVC)  # This is clang-cl, whose -Wall means every warning there is.
  target_compile_options(options INTERFACE /W3 /clang:-ffp-contract=off)
  target_compile_definitions(options INTERFACE NOMINMAX)
else()
  target_compile_options(options INTERFACE -Wall -Wextra -ffp-contract=off)
endif()
if(LEASTLOSS_WERROR)
  target_compile_options(options INTERFACE -Werror)
endif()
if(LEASTLOSS_SANITIZE)
  set(sanitizers -fsanitize=${LEASTLOSS_SANITIZE} -fno-sanitize-recover=all)
  target_compile_options(options INTERFACE ${sanitizers} -Og -g1 -D_GLIBCXX_ASSERTIONS)
  # Inlining makes an instrumented build take minutes, and only the kernels need it.
  set_property(SOURCE native/sweep/kernels.cpp native/pairs/kernels.cpp APPEND PROPERTY
    COMPILE_OPTIONS -O1)
  target_link_options(options INTERFACE ${sanitizers})
endif()

set(search native/search/frontier.cpp native/search/solver.cpp native/pairs/layout.cpp
  native/pairs/search.cpp native/pairs/summary.cpp native/pairs/table.cpp)
if(LEASTLOSS_DRIVER)
  set(core driver)
  add_executable(driver tests/native/driver.cpp ${search})
else()
  set(core _native)
  # The stable ABI serves Python 3.12 and later, where scikit-build-core asks for it.
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
    ${SKBUILD_SABI_COMPONENT})
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_native STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
    native/python/module.cpp
    native/python/additive.cpp
    native/python/columns.cpp
    native/python/losses.cpp
    native/python/risk.cpp
    native/python/rows.cpp
    native/python/rules.cpp
    ${search})
  install(TARGETS _native LIBRARY DESTINATION leastloss)
  install(DIRECTORY examples/ DESTINATION leastloss/example-files PATTERN __pycache__ EXCLUDE)
endif()
target_link_libraries(${core} PRIVATE options Threads::Threads)

function(add_kernels name)
  add_library(${name} OBJECT native/sweep/kernels.cpp native/pairs/kernels.cpp)
  target_compile_definitions(${name} PRIVATE KERNELS=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE options)
  target_link_libraries(${core} PRIVATE ${name})
endfunction()

# GCC otherwise works out one leaf after another, and the processor waits on each long chain.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_property(SOURCE native/pairs/kernels.cpp APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns)
endif()

add_kernels(portable)
# GCC on Windows does not align the stack for wide vectors (its bug 54412).
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64"
    AND NOT (MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  add_kernels(avx2 -mavx2)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(${core} PRIVATE LEASTLOSS_X86)
endif()
