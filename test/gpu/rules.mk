# Programs that use the CUDA runtime are built where nvcc is, and run only on a real GPU.
NVCC ?= nvcc
NVCCFLAGS ?= -arch=sm_75

gpu_halos = $(MPI_ABIS:%=test/bin/%/gpu/halo) $(MPI_ABIS:%=test/bin/%/gpu/halo-per-thread)
gpu_races = $(MPI_ABIS:%=test/bin/%/gpu/races)
gpu_crowded = $(MPI_ABIS:%=test/bin/%/gpu/crowded)
gpu_programs = $(gpu_halos) $(gpu_races) $(gpu_crowded)
test_programs += $(if $(shell command -v $(NVCC)),$(gpu_programs))

$(filter %-per-thread,$(gpu_programs)): gpu_flags = --default-stream per-thread

$(gpu_halos): $(srcdir)/test/gpu/halo.cu
$(gpu_races): $(srcdir)/test/gpu/races.cu
$(gpu_crowded): $(srcdir)/test/gpu/crowded.cu
$(gpu_programs): $(srcdir)/test/gpu/runtime.h
	$(AM_V_GEN)mkdir -p $(@D) && $(NVCC) $(NVCCFLAGS) $(gpu_flags) --cudart static -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX \
		-o $@ $(filter %.cu,$^) $(call mpi_flags,CPPFLAGS) $(filter -L% -l%,$(call mpi_flags,LIBS))

# So are programs that offload through GCC, where it has its nvptx compiler.
OFFLOAD_CC ?= gcc
OFFLOAD_FLAGS ?= -O2 -foffload=nvptx-none -foffload-options=-misa=sm_75 -fcf-protection=none -fno-stack-protector -no-pie

offload_programs = $(MPI_ABIS:%=test/bin/%/gpu/openacc) $(MPI_ABIS:%=test/bin/%/gpu/openmp)
offload_tool = $(shell $(OFFLOAD_CC) -print-file-name=accel/nvptx-none/mkoffload 2>/dev/null)
test_programs += $(if $(filter /%,$(offload_tool)),$(offload_programs))

$(offload_programs): $(srcdir)/test/gpu/offload/swap.c $(test_headers) | $(test_driver)
	$(AM_V_CC)mkdir -p $(@D) && $(OFFLOAD_CC) $(OFFLOAD_FLAGS) -f$(@F) -iquote $(srcdir)/src -iquote $(srcdir)/test \
		-o $@ $< $(test_driver) $(call mpi_flags,CPPFLAGS) $(call mpi_flags,LIBS)
