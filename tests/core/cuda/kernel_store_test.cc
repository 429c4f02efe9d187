#include "core/cuda/kernel_store.h"

#include <gmock/gmock.h>

#include <fstream>

namespace gradwire::cuda {
namespace {

namespace fs = std::filesystem;

class KernelStoreTest : public testing::Test {
 protected:
  ~KernelStoreTest() override { fs::remove_all(folder_); }

  KernelStore Open(const std::string& toolchain = "13.0", int64_t budget_bytes = 1 << 20) {
    return {folder_, toolchain, budget_bytes};
  }

  const fs::path folder_ = fs::temp_directory_path() / ("kernels-" + std::to_string(getpid()));
  const StoredModule module_ = {{"first", "second"}, std::string("co\0\fde", 6)};
};

TEST_F(KernelStoreTest, EachKernelLeadsToItsModuleUnderTheSameToolchainAlone) {
  Open().Add(module_);
  for (const std::string& source : module_.sources) {
    const StoredModule found = Open().Find(source).value();
    EXPECT_EQ(found.sources, module_.sources);
    EXPECT_EQ(found.cubin, module_.cubin);
  }
  EXPECT_FALSE(Open().Find("third"));
  EXPECT_FALSE(Open("13.1").Find("first"));
}

TEST_F(KernelStoreTest, ADamagedFileIsMissingUntilItIsReplaced) {
  for (const int size_bytes : {0, 20, 70, 200}) {
    Open().Add(module_);
    ASSERT_TRUE(Open().Find("first"));
    fs::resize_file(*fs::directory_iterator(folder_), size_bytes);
    EXPECT_FALSE(Open().Find("first"));
  }
}

TEST_F(KernelStoreTest, TheOldestFilesGoPastTheBudgetButNeverAStrangers) {
  Open().Add(module_);
  std::ofstream(folder_ / "notes.txt") << "mine";
  for (const auto& file : fs::directory_iterator(folder_)) {
    fs::last_write_time(file, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  KernelStore store = Open("13.0", 10'000);
  for (int i = 0; i < 50; ++i) {
    store.Add({{std::to_string(i)}, std::string(1000, 'x')});
    EXPECT_LE(std::distance(fs::directory_iterator(folder_), {}), 12);
  }
  EXPECT_FALSE(store.Find("first"));
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
}

TEST_F(KernelStoreTest, AFolderThatOthersCanWriteToIsNotUsed) {
  Open().Add(module_);
  fs::permissions(folder_, fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(Open().Find("first"));
}

}  // namespace
}  // namespace gradwire::cuda
