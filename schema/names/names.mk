# Two demanglers whose libraries end the process when memory runs out, and set no limit to it. Their
# objects are taken from Debian's static libraries, and bound to the heap of confined_heap.c.

OBJCOPY ?= objcopy
LIBCXXABI ?= $(shell $(CC) $(LDFLAGS) -print-file-name=libc++abi.a)
LIBIBERTY ?= $(firstword $(wildcard $(patsubst -L%,%/libiberty.a,$(filter -L%,$(LDFLAGS)))) \
	$(shell $(CC) -print-file-name=libiberty.a))

CONFINED_CALLS := malloc=confined_malloc xmalloc=confined_xmalloc realloc=confined_realloc \
	xrealloc=confined_xrealloc free=confined_free abort=confined_abort \
	__abort_message=confined_abort_saying __cxa_demangle=llvm_demangle dlang_demangle=d_demangle
# It throws nothing and deletes nothing, so it needs no C++ runtime.
UNUSED_RUNTIME := _Unwind_Resume _ZSt9terminatev _ZTVN10__cxxabiv117__class_type_infoE _ZdlPvm \
	_ZTVN10__cxxabiv120__si_class_type_infoE __cxa_begin_catch __gxx_personality_v0

$(BUILD)/obj/confined/cxa_demangle.cpp.o: LIBRARY = $(LIBCXXABI)
$(BUILD)/obj/confined/d-demangle.o: LIBRARY = $(LIBIBERTY)
$(DEMANGLER_OBJECTS): schema/names/names.mk | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(AR) p $(LIBRARY) $(@F) >$@.whole
	$(OBJCOPY) $(CONFINED_CALLS:%=--redefine-sym %) $(UNUSED_RUNTIME:%=--weaken-symbol %) $@.whole $@
