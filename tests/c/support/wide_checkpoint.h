// The fixtures are too narrow for threads to share a product, or for a packed matrix to be large.
#pragma once

// Copies a fixture with random weights, and with each size that is a multiple of 16 ten times over.
void write_wide_checkpoint(const char *fixture, const char *folder);
