// warm_gsym PASSES GSYM_FILE... < ADDRESSES
//
// Looks one batch up several times, and prints the seconds and the frames of each pass. A line has
// an address, and perhaps the index of its file.
#include <chrono>
#include <cstdio>
#include <iostream>
#include <sstream>
#include <vector>

#include <llvm/DebugInfo/GSYM/GsymReader.h>
#include <llvm/DebugInfo/GSYM/LookupResult.h>
#include <llvm/Support/MemoryBuffer.h>

int main(int argc, char **argv)
{
    if (argc < 3) {
        std::fputs("usage: warm_gsym PASSES GSYM_FILE... < ADDRESSES\n", stderr);
        return 2;
    }
    llvm::ExitOnError check("warm_gsym: ");
    std::vector<llvm::gsym::GsymReader> readers;
    readers.reserve(argc - 2);
    for (int i = 2; i < argc; i++) {
        auto file = check(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(argv[i])));
        readers.push_back(check(llvm::gsym::GsymReader::copyBuffer(file->getBuffer())));
    }
    std::vector<std::pair<const llvm::gsym::GsymReader *, uint64_t>> batch;
    for (std::string line; std::getline(std::cin, line);) {
        uint64_t address = 0;
        size_t index = 0;
        std::istringstream(line) >> std::hex >> address >> std::dec >> index;
        batch.emplace_back(&readers.at(index), address);
    }

    for (int passes = std::stoi(argv[1]); passes > 0; passes--) {
        auto start = std::chrono::steady_clock::now();
        size_t frames = 0;
        for (auto [reader, address] : batch) {
            if (auto result = reader->lookup(address))
                frames += result->Locations.size();
            else
                llvm::consumeError(result.takeError());
        }
        std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        std::printf("%.6f %zu\n", seconds.count(), frames);
    }
}
