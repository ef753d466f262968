add_custom_command(
  OUTPUT _loops.cpp
  COMMAND Python::Interpreter -m cython --cplus "${CMAKE_CURRENT_SOURCE_DIR}/_loops.pyx"
          --output-file _loops.cpp
  DEPENDS _loops.pyx
  VERBATIM)
Python_add_library(_loops MODULE WITH_SOABI "${CMAKE_CURRENT_BINARY_DIR}/_loops.cpp")
target_compile_options(_loops PRIVATE -ffp-contract=off)
install(TARGETS _loops LIBRARY DESTINATION sameid/evaluation)
