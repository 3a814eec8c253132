cmake_minimum_required(VERSION 3.18...3.31)
project(leastloss LANGUAGES CXX)

option(LEASTLOSS_WERROR "Treat compiler warnings as errors" OFF)
option(LEASTLOSS_SANITIZE "Build with AddressSanitizer and UBSan" OFF)

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "leastloss needs GCC or Clang: its kernels use their vector types.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(options INTERFACE)
# Fused multiply-adds would round differently on different processors.
target_compile_options(options INTERFACE -Wall -Wextra -ffp-contract=off)
if(LEASTLOSS_WERROR)
  target_compile_options(options INTERFACE -Werror)
endif()
if(LEASTLOSS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  target_compile_options(options INTERFACE ${sanitizers} -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  target_link_options(options INTERFACE ${sanitizers})
endif()

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS
  native/python/module.cpp
  native/python/additive.cpp
  native/python/losses.cpp
  native/python/risk.cpp
  native/python/rows.cpp
  native/search/frontier.cpp
  native/search/solver.cpp)
target_link_libraries(_native PRIVATE options Threads::Threads)

function(add_kernels name)
  add_library(${name} OBJECT native/sweep/kernels.cpp)
  target_compile_definitions(${name} PRIVATE KERNELS=${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE options)
  target_link_libraries(_native PRIVATE ${name})
endfunction()

add_kernels(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64" AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  add_kernels(avx2 -mavx2)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  target_compile_definitions(_native PRIVATE LEASTLOSS_X86)
endif()

install(TARGETS _native LIBRARY DESTINATION leastloss)
