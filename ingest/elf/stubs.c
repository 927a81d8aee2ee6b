#include "ingest/elf/stubs.h"

static uint64_t sign_extend(uint64_t value, unsigned bits)
{
    uint64_t sign = (uint64_t)1 << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

static bool take_bytes(struct reader *reader, const char *wanted, size_t size)
{
    if (reader_left(reader) < size || memcmp(reader->at, wanted, size) != 0)
        return false;
    read_bytes(reader, size);
    return true;
}

/* Step over a 32-bit instruction if it is `wanted` in the bits of `mask`. `ret` may be NULL. */
static bool take(struct reader *reader, uint32_t mask, uint32_t wanted, uint32_t *ret)
{
    struct reader ahead = *reader;
    uint32_t word = (uint32_t)read_uint(&ahead, 4);
    if (ahead.failed || (word & mask) != wanted)
        return false;
    *reader = ahead;
    if (ret)
        *ret = word;
    return true;
}

static size_t consumed(const struct stub_code *code, const struct reader *reader)
{
    return reader->failed ? 0 : (size_t)(reader->at - code->bytes.data);
}

/* lld's -z retpolineplt. `in` is after the opcode of a load of r11 from the slot. */
static size_t decode_retpoline(const struct stub_code *code, struct reader *in, uint64_t *ret_slot)
{
    uint64_t operand = sign_extend(read_uint(in, 4), 32);
    *ret_slot = code->address + consumed(code, in) + operand;
    uint8_t opcode = read_u8(in);
    return opcode == 0xe8 ? 32 : opcode == 0xe9 ? 16 : 0; /* the lazy form calls, the other jumps */
}

static size_t decode_x86(const struct stub_code *code, uint64_t *ret_slot)
{
    struct reader in = reader_at(code->bytes, 0, false);
    bool is_64 = code->file->header.e_machine == EM_X86_64;
    if (is_64 && take_bytes(&in, "\x4c\x8b\x1d", 3))
        return decode_retpoline(code, &in, ret_slot);
    take(&in, 0xfeffffff, 0xfa1e0ff3, NULL); /* endbr64, endbr32 */
    if (is_64 ? take_bytes(&in, "\x41\xbb", 2) : take_bytes(&in, "\xb9", 1))
        read_bytes(&in, 4);     /* mov $index, in mold's */
    take_bytes(&in, "\xf2", 1); /* bnd */
    bool from_got = !is_64 && code->got && take_bytes(&in, "\xff\xa3", 2);
    if (!from_got && !take_bytes(&in, "\xff\x25", 2))
        return 0;
    uint64_t operand = sign_extend(read_uint(&in, 4), 32);
    size_t size = consumed(code, &in);
    *ret_slot = operand + (is_64 ? code->address + size : from_got ? code->got : 0);
    if (!size)
        return 0;
    /* A stub without a lazy half is padded to 8 bytes. mold pads with int3, before its release 2
     * to 16. */
    bool is_short = size == 7 && read_u8(&in) == 0x90;
    if (size == 6)
        is_short = take_bytes(&in, "\x66\x90", 2) ||
                   (take_bytes(&in, "\xcc\xcc", 2) && !take_bytes(&in, "\xcc", 1));
    return is_short ? 8 : 16;
}

static size_t decode_aarch64(const struct stub_code *code, uint64_t *ret_slot)
{
    struct reader in = reader_at(code->bytes, 0, false);
    uint32_t page, load;
    take(&in, UINT32_MAX, 0xd503245f, NULL);         /* bti c */
    if (!take(&in, 0x9f00001f, 0x90000010, &page) || /* adrp x16 */
        !take(&in, 0xbfc003ff, 0xb9400211, &load))   /* ldr x17, [x16, #offset] */
        return 0;
    take(&in, 0x7fc003ff, 0x11000210, NULL);      /* add x16, x16 */
    take(&in, UINT32_MAX, 0xd503219f, NULL);      /* autia1716 */
    if (!take(&in, UINT32_MAX, 0xd61f0220, NULL)) /* br x17 */
        return 0;
    while (consumed(code, &in) < 24 && take(&in, UINT32_MAX, 0xd503201f, NULL)) /* nop */
        continue;
    uint64_t pages = sign_extend((page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3), 21);
    *ret_slot =
        (code->address & ~(uint64_t)0xfff) + (pages << 12) + ((load >> 10 & 0xfff) << (load >> 30));
    return consumed(code, &in);
}

static uint32_t arm_immediate(uint32_t word)
{
    unsigned rotation = (word >> 8 & 15) * 2;
    return (word & 0xff) >> rotation | (word & 0xff) << (32 - rotation) % 32;
}

/* Of movw and movt, read as one little-endian word. */
static uint32_t thumb_immediate(uint32_t word)
{
    return (word & 15) << 12 | (word >> 10 & 1) << 11 | (word >> 28 & 7) << 8 | (word >> 16 & 0xff);
}

static size_t decode_arm(const struct stub_code *code, uint64_t *ret_slot)
{
    bool old_big_endian = code->file->big_endian && !(code->file->header.e_flags & EF_ARM_BE8);
    struct reader in = reader_at(code->bytes, 0, old_big_endian);
    uint32_t word, high;
    take(&in, 0xffff, 0x4778, NULL); /* bx pc: the way in for Thumb callers */
    uint64_t start = code->address + consumed(code, &in);
    if (take(&in, 0xfffff000, 0xe28fc000, &word)) { /* add ip, pc */
        *ret_slot = start + 8 + arm_immediate(word);
        for (int i = 0; i < 2 && take(&in, 0xfffff000, 0xe28cc000, &word); i++) /* add ip, ip */
            *ret_slot += arm_immediate(word);
        if (!take(&in, 0xfffff000, 0xe5bcf000, &word)) /* ldr pc, [ip, #offset]! */
            return 0;
        *ret_slot += word & 0xfff;
        take(&in, UINT32_MAX, 0xd4d4d4d4, NULL); /* lld's padding */
    } else if (take(&in, UINT32_MAX, 0xe59fc004, NULL) && take(&in, UINT32_MAX, 0xe08cc00f, NULL) &&
               take(&in, UINT32_MAX, 0xe59cf000,
                    NULL)) { /* lld's long form, and then the distance */
        in.big_endian = code->file->big_endian;
        *ret_slot = start + 12 + read_uint(&in, 4);
    } else if (take(&in, 0x8f00fbf0, 0x0c00f240, &word) &&
               take(&in, 0x8f00fbf0, 0x0c00f2c0, &high) &&
               take(&in, UINT32_MAX, 0xf8dc44fc, NULL)) { /* movw ip; movt ip; add ip, pc; ldr.w */
        *ret_slot = start + 12 + (thumb_immediate(high) << 16 | thumb_immediate(word));
        read_bytes(&in, 4);
    } else {
        return 0;
    }
    return consumed(code, &in);
}

static size_t decode_riscv(const struct stub_code *code, uint64_t *ret_slot)
{
    struct reader in = reader_at(code->bytes, 0, false);
    uint32_t upper, load;
    if (!take(&in, 0xfff, 0xe17, &upper) ||       /* auipc t3 */
        !take(&in, 0xfefff, 0xe2e03, &load) ||    /* lw or ld t3, offset(t3) */
        !take(&in, UINT32_MAX, 0x000e0367, NULL)) /* jalr t1, t3 */
        return 0;
    *ret_slot = code->address + sign_extend(upper & 0xfffff000, 32) + sign_extend(load >> 20, 12);
    return 16;
}

enum { PPC_BCTR = 0x4e800420, PPC_NOP = 0x60000000 };

/* Step over a load of r12 from a distance to register `base`, and add that distance to *slot. */
static bool take_ppc64_load(struct reader *in, uint32_t base, uint64_t *slot)
{
    uint32_t high = 0, load;
    if (take(in, 0xfc1f0000, 0x3c000000 | base << 16, &high)) /* addis rN, base */
        base = high >> 21 & 31;
    if (!take(in, 0xffff0003, 0xe9800000 | base << 16, &load)) /* ld r12, offset(rN) */
        return false;
    *slot += (sign_extend(high, 16) << 16) + sign_extend(load, 16);
    return true;
}

/* The slot is counted from r2, or for callers that have no TOC from the stub itself. */
static bool take_ppc64_slot(const struct stub_code *code, struct reader *in, uint64_t *ret_slot)
{
    uint32_t prefix, load;
    bool saves_toc = take(in, UINT32_MAX, 0xf8410018, NULL) || /* std r2, 24(r1) */
                     take(in, UINT32_MAX, 0xf8410028, NULL);   /* in ELFv1, 40(r1) */
    if (saves_toc)
        take(in, UINT32_MAX, PPC_NOP, NULL);
    *ret_slot = code->address + consumed(code, in);
    if (take(in, 0xfffc0000, 0x04100000, &prefix)) { /* pld r12 */
        if (!take(in, 0xffff0000, 0xe5800000, &load))
            return false;
        *ret_slot += sign_extend((uint64_t)prefix << 16 | (load & 0xffff), 34);
        return true;
    }
    if (take(in, UINT32_MAX, 0x7d8802a6, NULL)) { /* mflr r12; bcl; mflr r11; mtlr r12 */
        *ret_slot += 8;
        return take(in, UINT32_MAX, 0x429f0005, NULL) && take(in, UINT32_MAX, 0x7d6802a6, NULL) &&
               take(in, UINT32_MAX, 0x7d8803a6, NULL) && take_ppc64_load(in, 11, ret_slot);
    }
    *ret_slot = code->got;
    return code->got && take_ppc64_load(in, 2, ret_slot);
}

static size_t decode_ppc64(const struct stub_code *code, uint64_t *ret_slot)
{
    struct reader in = reader_at(code->bytes, 0, code->file->big_endian);
    if (!take_ppc64_slot(code, &in, ret_slot))
        return 0;
    take(&in, 0xfc000000, 0x38000000, NULL);      /* addi, where a descriptor crosses 64 KiB */
    if (!take(&in, UINT32_MAX, 0x7d8903a6, NULL)) /* mtctr r12 */
        return 0;
    /* ELFv1 also loads the callee's r2. Its lazy form ends in bnectr and a branch. */
    for (int i = 0; i < 7; i++) {
        if (take(&in, UINT32_MAX, PPC_BCTR, NULL) ||
            (take(&in, 0xfc1fffff, 0x4c020420, NULL) && take(&in, 0xfc000003, 0x48000000, NULL)))
            return consumed(code, &in);
        if (take(&in, 0xfc000001, 0x4c000001, NULL)) /* a call: this is a function's own code */
            break;
        read_bytes(&in, 4);
    }
    return 0;
}

/* Position-independent stubs count from a register that each caller sets, so only symbols tell. */
static size_t decode_ppc(const struct stub_code *code, uint64_t *ret_slot)
{
    struct reader in = reader_at(code->bytes, 0, code->file->big_endian);
    uint32_t high, load;
    if (!take(&in, 0xffff0000, 0x3d600000, &high) || /* lis r11 */
        !take(&in, 0xffff0000, 0x816b0000, &load) || /* lwz r11, offset(r11) */
        !take(&in, UINT32_MAX, 0x7d6903a6, NULL) ||  /* mtctr r11 */
        !take(&in, UINT32_MAX, PPC_BCTR, NULL))
        return 0;
    *ret_slot = (sign_extend(high, 16) << 16) + sign_extend(load, 16);
    return 16;
}

const struct stub_style *stub_style_of(const struct elf_file *file)
{
    static const struct {
        uint16_t machine;
        struct stub_style style;
    } known[] = {
        {EM_X86_64, {decode_x86, 8, false}},      {EM_386, {decode_x86, 8, false}},
        {EM_AARCH64, {decode_aarch64, 4, false}}, {EM_ARM, {decode_arm, 4, false}},
        {EM_RISCV, {decode_riscv, 4, false}},     {EM_PPC64, {decode_ppc64, 4, true}},
        {EM_PPC, {decode_ppc, 4, true}},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (known[i].machine == file->header.e_machine)
            return &known[i].style;
    return NULL;
}
