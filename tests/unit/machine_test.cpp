// What Covey makes of /proc, /sys and GPU lists, on trees built for the purpose.
#include "base/machine.h"

#include "base/text.h"
#include "base/units.h"
#include "gpu/inventory.h"
#include "support/errors.h"
#include "support/scratch_folder.h"

namespace covey::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Machine, AContainersLimitsCount) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal:  9000000 kB\nMemAvailable:    8192 kB\n");
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 8 * kMiB);

  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon_thp 7\nanon 1000\nfile 3000\nshmem_thp 9\nshmem 1500\n");
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 2500);
  EXPECT_EQ(usable_cores(root.path()), 1);

  root.write("proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/slurm/job\n");
  root.write("sys/fs/cgroup/memory/slurm/job/memory.limit_in_bytes", "700\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 700);
  root.write("sys/fs/cgroup/memory/slurm/job/memory.stat",
             "shmem 1\ntotal_cache 500\ntotal_rss 100\ntotal_shmem 200\n");
  EXPECT_EQ(available_memory_bytes(root.path()), 400);
}

TEST(Gpus, AreSeenWithoutADriver) {
  const ScratchFolder root;
  root.write("sys/bus/pci/devices/audio/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/audio/class", "0x040300\n");
  EXPECT_FALSE(gpu::find_gpu_hardware(root.path()));
  root.write("sys/bus/pci/devices/card/vendor", "0x10de\n");
  root.write("sys/bus/pci/devices/card/class", "0x030200\n");
  EXPECT_EQ(gpu::find_gpu_hardware(root.path()), root.path() / "sys/bus/pci/devices/card");
}

TEST(Gpus, ListsTakeEveryUsualSpelling) {
  EXPECT_THAT(gpu::parse_gpu_list("all"), ElementsAre());
  EXPECT_THAT(gpu::parse_gpu_list("\"device=6,7\""), ElementsAre("6", "7"));
  EXPECT_THAT(gpu::parse_gpu_list("[0,1], [2]"), ElementsAre("0", "1", "2"));
  EXPECT_THAT(refusal([] { gpu::parse_gpu_list("0,,1"); }), HasSubstr("'0,,1'"));

  std::vector<gpu::GpuInfo> visible(2);
  visible[0].uuid = "GPU-ab12";
  visible[1].uuid = "GPU-ab34";
  visible[1].index = 1;
  EXPECT_EQ(gpu::select_gpus(visible, {"GPU-ab3", "1"}).size(), 1U);
  EXPECT_THAT(refusal([&] { gpu::select_gpus(visible, {"GPU-ab"}); }), HasSubstr("several"));
}

TEST(Text, StaysTextInACommand) {
  EXPECT_EQ(shell_word("runs/a-1"), "runs/a-1");
  EXPECT_EQ(shell_word("it's $(x)"), "'it'\\''s $(x)'");
}

TEST(Text, CannotDriveATerminal) {
  EXPECT_EQ(printable("é€😀"), "é€😀");
  EXPECT_EQ(printable("\x1b \xc2\x9b \xff \xe2\x82"), R"(\x1b \xc2\x9b \xff \xe2\x82)");
}

TEST(Units, ReadAsPeopleWriteThem) {
  EXPECT_EQ(format_count(1234567, "row"), "1,234,567 rows");
  EXPECT_EQ(format_count(1, "row"), "1 row");
  EXPECT_EQ(format_bytes(1536), "1.5 KiB");
  EXPECT_EQ(format_duration(59.97), "1m00s");
  EXPECT_EQ(format_duration(3725), "1h02m");
}

}  // namespace
}  // namespace covey::testing
