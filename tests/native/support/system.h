#pragma once

#include <cstdint>
#include <functional>
#include <string>

// What tests ask of the operating system, beyond what the library does.

namespace capstan::testing {

// Of this process's own data, without what is mapped from files.
int64_t ResidentBytes();

// An empty value unsets it.
void SetVariable(const std::string& name, const std::string& value);

// Runs this program again for the tests with that tag, and gives its exit status.
int RunTestsInAChild(const std::string& tag);

// From now on the process has a gigabyte of memory and a minute of processor time.
void CapThisProcess();
void RunOnStackOf(size_t bytes, std::function<void()> body);

// In memory if possible: on a busy disk, the thousands of saves in the tests take minutes.
std::string FolderForTemporaryFiles();

}  // namespace capstan::testing
