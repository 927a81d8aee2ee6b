#include "ingest/dwarf/forms.h"

#include <dwarf.h>

int form_size(uint64_t form, struct encoding encoding)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_ref1:
    case DW_FORM_flag:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return 1;
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return 2;
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return 3;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    case DW_FORM_addr:
        return encoding.address_size;
    case DW_FORM_ref_addr:
        return encoding.version == 2 ? encoding.address_size : encoding.offset_size;
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_sec_offset:
    case DW_FORM_GNU_ref_alt:
    case DW_FORM_GNU_strp_alt:
        return encoding.offset_size;
    default:
        return FORM_VARIABLE;
    }
}

uint64_t form_read(struct reader *reader, uint64_t form, struct encoding encoding)
{
    if (form == DW_FORM_indirect)
        form = read_varint(reader);
    uint64_t size;
    switch (form) {
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_addr_index:
    case DW_FORM_GNU_str_index:
        return read_varint(reader);
    case DW_FORM_sdata:
        return read_signed_varint(reader);
    case DW_FORM_string:
        read_string(reader);
        return 0;
    case DW_FORM_block:
    case DW_FORM_exprloc:
        size = read_varint(reader);
        break;
    case DW_FORM_block1:
        size = read_u8(reader);
        break;
    case DW_FORM_block2:
    case DW_FORM_block4:
        size = read_uint(reader, form == DW_FORM_block2 ? 2 : 4);
        break;
    default:
        size = (uint64_t)form_size(form, encoding); /* more than any reader has, if unknown */
        if (size <= 8)
            return read_uint(reader, size);
    }
    read_bytes(reader, size);
    return 0;
}
