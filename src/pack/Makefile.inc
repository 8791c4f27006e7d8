engine_sources += \
	src/pack/buffer.c src/pack/buffer.h \
	src/pack/changes.c src/pack/changes.h \
	src/pack/digests.c src/pack/digests.h \
	src/pack/pack.c src/pack/pack.h \
	src/pack/pack_copies.c src/pack/pack_copies.h \
	src/pack/pack_kernel.c src/pack/pack_kernel.h \
	src/pack/pack_sorted.c src/pack/pack_sorted.h \
	src/pack/region.c src/pack/region.h \
	src/pack/shape.c src/pack/shape.h \
	src/pack/snapshot.c src/pack/snapshot.h \
	src/pack/strip.c src/pack/strip.h \
	src/pack/temporary.c src/pack/temporary.h
