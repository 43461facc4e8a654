# Takes the --help of ${PROGRAM} apart.

# CMake's lists give ; [ ] and \ a meaning, so control characters stand in for them until the end.
string(ASCII 1 SEMICOLON)
string(ASCII 2 OPEN)
string(ASCII 3 CLOSE)
string(ASCII 4 BACKSLASH)

function(ask_program out)
  execute_process(COMMAND ${PROGRAM} ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE ";" "${SEMICOLON}" text "${text}")
  string(REPLACE "[" "${OPEN}" text "${text}")
  string(REPLACE "]" "${CLOSE}" text "${text}")
  string(REPLACE "\\" "${BACKSLASH}" text "${text}")
  set(${out} "${text}" PARENT_SCOPE)
endfunction()

# Fills the template NAME.in from the caller's variables, with those four characters put back.
function(write_from_template name)
  file(READ ${TEMPLATES}/${name}.in text)
  string(CONFIGURE "${text}" text @ONLY)
  string(REPLACE "${SEMICOLON}" ";" text "${text}")
  string(REPLACE "${OPEN}" "[" text "${text}")
  string(REPLACE "${CLOSE}" "]" text "${text}")
  string(REPLACE "${BACKSLASH}" "\\" text "${text}")
  file(WRITE ${OUTPUT}/${name} "${text}")
endfunction()

# Sets the variables that follow to the groups of `pattern`. Help in a new layout stops the build.
function(take_apart text pattern)
  if(NOT text MATCHES "${pattern}")
    message(FATAL_ERROR "cmake/help/read.cmake does not understand this part of --help:\n${text}")
  endif()
  set(group 0)
  foreach(name ${ARGN})
    math(EXPR group "${group} + 1")
    set(${name} "${CMAKE_MATCH_${group}}" PARENT_SCOPE)
  endforeach()
endfunction()

# Sets `letter`, `long`, `value` and `meaning`. The first and the third may be empty.
macro(read_option line)
  take_apart("${line}" "^ +-?([A-Za-z]?),? --([^ ]+) ([^ ]*) +(.*)$" letter long value meaning)
endmacro()

set(OPTIONS "\nOptions:\n(( [^\n]+\n)+)\n")

# Sets `version`, `introduction`, `closing`, and the lists `commands` and `common_options`.
# For each command it sets <id>_summary, _usage, _description, _example and the list _options,
# where <id> is its name as a C identifier.
macro(read_help)
  ask_program(text --version)
  string(STRIP "${text}" version)

  ask_program(text --help)
  take_apart("${text}" "^(.*)\n\nUsage: [^\n]*\n(.*)${OPTIONS}(.*)\n$"
             introduction table options unused closing)
  string(REGEX MATCHALL "[^\n]+" common_options "${options}")
  string(REGEX MATCHALL "\n  [^\n]+" rows "${table}")

  set(commands)
  foreach(row IN LISTS rows)
    take_apart("${row}" "^\n  ([^ ]+( [^ ]+)?) +(.*)$" command unused summary)
    list(APPEND commands "${command}")
    string(MAKE_C_IDENTIFIER "${command}" id)
    set(${id}_summary "${summary}")

    string(REPLACE " " ";" words "${command}")
    ask_program(text ${words} --help)
    take_apart("${text}" "^Usage: (millrace ${command} [^\n]*)\n\n(.*)\n${OPTIONS}Examples?:\n(.*)\n$"
               ${id}_usage ${id}_description options unused ${id}_example)
    string(REGEX MATCHALL "[^\n]+" ${id}_options "${options}")
    list(REMOVE_ITEM ${id}_options ${common_options})
  endforeach()
endmacro()
