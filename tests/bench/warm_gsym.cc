// warm_gsym PASSES GSYM_FILE < ADDRESSES
//
// Looks one batch up several times, and prints the seconds and the frames of each pass.
#include <chrono>
#include <cstdio>
#include <iostream>
#include <vector>

#include <llvm/DebugInfo/GSYM/GsymReader.h>
#include <llvm/DebugInfo/GSYM/LookupResult.h>
#include <llvm/Support/MemoryBuffer.h>

int main(int argc, char **argv)
{
    if (argc != 3) {
        std::fputs("usage: warm_gsym PASSES GSYM_FILE < ADDRESSES\n", stderr);
        return 2;
    }
    llvm::ExitOnError check("warm_gsym: ");
    auto file = check(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(argv[2])));
    auto reader = check(llvm::gsym::GsymReader::copyBuffer(file->getBuffer()));
    std::vector<uint64_t> addresses;
    for (uint64_t address; std::cin >> std::hex >> address;)
        addresses.push_back(address);

    for (int passes = std::stoi(argv[1]); passes > 0; passes--) {
        auto start = std::chrono::steady_clock::now();
        size_t frames = 0;
        for (uint64_t address : addresses) {
            if (auto result = reader.lookup(address))
                frames += result->Locations.size();
            else
                llvm::consumeError(result.takeError());
        }
        std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        std::printf("%.6f %zu\n", seconds.count(), frames);
    }
}
