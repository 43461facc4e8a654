/* Prints a diagnosis for people. Thread: the main one. */
#pragma once
#include <jansson.h>

void display_diagnosis(const json_t *diagnosis);
