/* A stand-in for the loader on a Snapdragon's DSP, which refuses what that one is known to refuse
   and offers only what it is known to export. */
#include <elf.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <tvm/ffi/c_api.h>

#define REQUIRE(condition) ((condition) ? (void)0 : (fputs(#condition "\n", stderr), exit(2)))
#define OFFER(name) {#name, name}

enum { PAGE = 4096, GLOB_DAT = 33, JMP_SLOT = 34, RELATIVE = 35 };

static const struct {
  const char *name;
  void *address;
} exports[] = {
    {"__wrap_malloc", malloc}, {"__wrap_free", free}, OFFER(memcpy), OFFER(memset), OFFER(memmove),
    OFFER(expf),               OFFER(sinf),          OFFER(TVMFFIErrorSetRaisedFromCStrParts),
};

typedef struct {
  char *base;
  Elf32_Word code_end, tags[DT_NUM];
} Library;

static const Elf32_Sym *symbol_of(const Library *library, size_t index) {
  return (Elf32_Sym *)(library->base + library->tags[DT_SYMTAB]) + index;
}

static const char *name_of(const Library *library, size_t index) {
  return library->base + library->tags[DT_STRTAB] + symbol_of(library, index)->st_name;
}

static char *import(const char *name) {
  for (size_t n = 0; n < sizeof exports / sizeof *exports; n++)
    if (!strcmp(name, exports[n].name)) return exports[n].address;
  fprintf(stderr, "undefined symbol %s\n", name);
  exit(2);
}

static void relocate(const Library *library, int table, int size) {
  const Elf32_Rela *entry = (Elf32_Rela *)(library->base + library->tags[table]);
  for (size_t left = library->tags[size] / sizeof *entry; left--; entry++) {
    int kind = ELF32_R_TYPE(entry->r_info);
    REQUIRE(kind == RELATIVE || kind == JMP_SLOT || kind == GLOB_DAT);
    REQUIRE(entry->r_offset >= library->code_end);
    const char *name = name_of(library, ELF32_R_SYM(entry->r_info));
    char *start = kind == RELATIVE ? library->base : import(name);
    *(char **)(library->base + entry->r_offset) = start + entry->r_addend;
  }
}

/* QEMU's pages are larger than the DSP's, so the segments share one mapping. */
void *dlopen(const char *path, int flags) {
  enum { MOST_BYTES = 1 << 20 };
  static _Alignas(Elf32_Ehdr) char file[MOST_BYTES];
  REQUIRE(fread(file, 1, MOST_BYTES, fopen(path, "rb")) < MOST_BYTES / 2);
  Library *library = calloc(1, sizeof *library);
  int anything = PROT_READ | PROT_WRITE | PROT_EXEC;
  library->base = mmap(NULL, MOST_BYTES, anything, MAP_PRIVATE | MAP_ANON, -1, 0);
  const Elf32_Ehdr *header = (Elf32_Ehdr *)file;
  const Elf32_Phdr *segment = (Elf32_Phdr *)(file + header->e_phoff);
  for (int left = header->e_phnum; left--; segment++) {
    if (segment->p_type == PT_DYNAMIC)
      for (Elf32_Dyn *entry = (Elf32_Dyn *)(file + segment->p_offset); entry->d_tag; entry++)
        if (entry->d_tag < DT_NUM) library->tags[entry->d_tag] = entry->d_un.d_val;
    if (segment->p_type != PT_LOAD) continue;
    REQUIRE(segment->p_vaddr % PAGE == 0 && segment->p_offset % PAGE == 0);
    memcpy(library->base + segment->p_vaddr, file + segment->p_offset, segment->p_filesz);
    if (!(segment->p_flags & PF_W)) library->code_end = segment->p_vaddr + segment->p_memsz;
  }
  REQUIRE(library->tags[DT_HASH] && !library->tags[DT_NEEDED]);
  relocate(library, DT_RELA, DT_RELASZ);
  relocate(library, DT_JMPREL, DT_PLTRELSZ);
  return library;
}

void *dlsym(void *handle, const char *name) {
  const Library *library = handle;
  size_t count = ((Elf32_Word *)(library->base + library->tags[DT_HASH]))[1];
  for (size_t n = 0; n < count; n++)
    if (!strcmp(name, name_of(library, n))) return library->base + symbol_of(library, n)->st_value;
  return NULL;
}
