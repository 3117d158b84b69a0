/* wane: Redis's key expiry and memory eviction as a lock-free library.
 *
 * This interface only grows: docs/abi.md states the promise.
 * Generated from src/ffi by `make header`. Edit the Rust source, not this file.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */

#ifndef WANE_H
#define WANE_H

#include <stddef.h>
#include <stdint.h>

/* The version of this header. */
#define WANE_VERSION_MAJOR 0
#define WANE_VERSION_MINOR 1
#define WANE_VERSION_PATCH 0
#define WANE_VERSION_STRING "0.1.0"
#define WANE_VERSION_NUMBER \
  (WANE_VERSION_MAJOR * 1000000 + WANE_VERSION_MINOR * 1000 + WANE_VERSION_PATCH)

#endif  /* WANE_H */
