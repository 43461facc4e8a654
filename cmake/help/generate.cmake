# cmake -DPROGRAM=... -DTEMPLATES=... -DOUTPUT=... -P generate.cmake
# Makes the man page and the completions from --help, so that they follow the command table.
cmake_minimum_required(VERSION 3.22)
include(${CMAKE_CURRENT_LIST_DIR}/read.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/man.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/completion.cmake)

read_help()
write_man_page()
write_bash_completion()
write_fish_completion()
