cmake_minimum_required(VERSION 3.26)
project(sameid LANGUAGES C CXX)

set(SAMEID_ISAS "host" CACHE STRING
    "Modules to build: 'host' (baseline and this processor's best), 'all', or a list beside the baseline")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "sameid's kernels use the vector types of GCC and Clang; use one of them")
endif()
# clang-cl takes other options, and GCC on Windows misaligns AVX vectors on the stack.
if(WIN32 AND (MSVC OR CMAKE_CXX_COMPILER_ID STREQUAL "GNU"))
  message(FATAL_ERROR "On Windows, sameid is built with LLVM's clang++; put it on PATH")
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)
execute_process(
  COMMAND "${Python_EXECUTABLE}" -c
          "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
  OUTPUT_VARIABLE eigency_folder OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)

set(flags_baseline "")
set(flags_avx2 -mavx2 -mfma -mbmi -mbmi2)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(isas baseline)
elseif(SAMEID_ISAS STREQUAL "all")
  set(isas baseline avx2 avx512)
elseif(SAMEID_ISAS STREQUAL "host")
  try_run(ran compiled SOURCE_FROM_CONTENT best_isa.cpp
          "#include <cstdio>\n#include \"base/isa.hpp\"
           int main() { std::printf(\"%s\", sameid::supported_isas().back()); }"
          CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${PROJECT_SOURCE_DIR}/csrc"
          RUN_OUTPUT_VARIABLE best_isa)
  set(isas baseline ${best_isa})
else()
  set(isas baseline ${SAMEID_ISAS})
endif()
list(REMOVE_DUPLICATES isas)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS csrc/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS bindings/*.cpp)
# The bindings hold no arithmetic, and compile as one unit, since most of their time is pybind11's.
list(TRANSFORM bindings REPLACE ".+" "#include \"\\0\"")
list(JOIN bindings "\n" includes)
set(bindings "${PROJECT_BINARY_DIR}/bindings.cpp")
file(CONFIGURE OUTPUT "${bindings}" CONTENT "${includes}\n")
set_source_files_properties("${bindings}" PROPERTIES COMPILE_OPTIONS -O1)

foreach(isa IN LISTS isas)
  pybind11_add_module(_${isa} MODULE NO_EXTRAS "${bindings}" ${kernels})
  target_include_directories(_${isa} PRIVATE csrc)
  target_include_directories(_${isa} SYSTEM PRIVATE "${eigency_folder}/eigen")
  target_compile_definitions(_${isa} PRIVATE SAMEID_MODULE=_${isa} EIGEN_DONT_PARALLELIZE)
  # Every fused multiply-add is written out, so that all kernels round a given sum alike.
  target_compile_options(_${isa} PRIVATE ${flags_${isa}} -ffp-contract=off -fno-math-errno
                         -Wall -Wextra -Wno-ignored-attributes
                         $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized>)
  target_link_libraries(_${isa} PRIVATE Threads::Threads)
  if(LINUX)  # Hide the standard library's templates too: each module must keep its own copy.
    target_link_options(_${isa} PRIVATE
                        "LINKER:--version-script=${PROJECT_SOURCE_DIR}/bindings/exports.map")
  endif()
  install(TARGETS _${isa} LIBRARY DESTINATION sameid/core)
endforeach()

if(SKBUILD_METADATA_DIR)  # Eigen and pybind11 are compiled in, so their terms travel with a wheel.
  install(DIRECTORY "${eigency_folder}/eigen/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses/eigen"
          FILES_MATCHING PATTERN "COPYING.*" PATTERN Eigen EXCLUDE)
  file(GLOB pybind11_licence "${pybind11_INCLUDE_DIR}/../../pybind11-*.dist-info/licenses/LICENSE")
  install(FILES ${pybind11_licence} DESTINATION "${SKBUILD_METADATA_DIR}/licenses/pybind11")
endif()

add_subdirectory(python/sameid/evaluation)
