install(TARGETS millrace)
