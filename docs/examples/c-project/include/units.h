#pragma once

/* The length of a unit in metres, or 0 if there is no such unit. */
double metres_in(const char *unit);
