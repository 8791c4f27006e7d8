/*
 * The graph captures that the application has open, as far as the hooks have seen them. Recording an event on a whole
 * context, or waiting for it, ruins every capture in it, whatever the thread's capture mode, and no query tells
 * beforehand.
 */
#ifndef GPUFERRY_CUDA_CAPTURE_H
#define GPUFERRY_CUDA_CAPTURE_H

#include <stdbool.h>

#include "base/export.h"
#include "cuda/abi.h"

/* Call the first before the driver is asked to begin a capture, and the others with its answers. */
void capture_announce(void);
void capture_begun(CUresult result);
void capture_ended(CUresult result);

bool capture_is_open(void) SHARED(capture_is_open);

/* cuCtxRecordEvent, but while a capture is open it fails without asking the driver. */
CUresult capture_record_context(CUcontext context, CUevent event) SHARED(capture_record_context);

/* Likewise, cuCtxSynchronize. */
CUresult capture_synchronize_context(void);

#endif
