#include "cluster/shares.h"

#include <gmock/gmock.h>

#include <thread>

#include "cluster/threads.h"

namespace covey::cluster {
namespace {

TEST(Cluster, TheTreeSumsAndSpreadsOverAnyNumberOfRanks) {
  for (int count = 1; count <= 17; ++count) {
    const std::vector<std::unique_ptr<Group>> ranks = connect_threads(count);
    std::vector<std::vector<float>> floats(count);
    {
      std::vector<std::jthread> threads(count);
      for (int rank = 0; rank < count; ++rank) {
        floats[rank] = {1, static_cast<float>(1 << rank)};
        threads[rank] = std::jthread([&, rank] {
          std::vector<float> scratch;
          sum_at_root(*ranks[rank], floats[rank], scratch);
          broadcast(*ranks[rank], floats[rank]);
        });
      }
    }
    EXPECT_THAT(floats, ::testing::Each(::testing::ElementsAre(count, (1 << count) - 1)));
  }
}

TEST(Cluster, NoRankIsMoreThanOneOfItsPiecesAhead) {
  for (int ranks = 1; ranks < 9; ++ranks) {
    std::vector<int64_t> work(30);
    for (int piece = 0; piece < 30; ++piece) work[piece] = 1 + piece * piece * ranks % 101;
    const std::vector<int> owners = balance(work, ranks);
    std::vector<int64_t> loads(ranks);
    for (size_t piece = 0; piece < work.size(); ++piece) loads.at(owners[piece]) += work[piece];
    for (size_t piece = 0; piece < work.size(); ++piece) {
      EXPECT_LE(loads[owners[piece]] - work[piece], std::ranges::min(loads));
    }
  }
  EXPECT_THAT(balance(std::vector<int64_t>{1, 1, 100, 1}, 2), ::testing::ElementsAre(1, 1, 0, 1));
}

TEST(Cluster, RanksTakeTheirHostsGpusInTurn) {
  const RankResources seeing_both{"a", 16, 16, {"x", "y"}};
  const std::vector<RankResources> ranks_resources{
      seeing_both, {"b", 16, 16, {"p"}}, seeing_both, {"b", 16, 2, {"q"}}, seeing_both};
  using ::testing::FieldsAre;
  EXPECT_THAT(assign_devices(ranks_resources),
              ::testing::ElementsAre(FieldsAre("x", 2, 0), FieldsAre("p", 1, 0), FieldsAre("y", 1, 0),
                                     FieldsAre("q", 1, 0), FieldsAre("x", 2, 1)));
}

TEST(Cluster, RanksThatAreBoundTogetherDivideTheirCores) {
  const RankResources first_socket{"a", 1, 8, {}};
  const RankResources second_socket{"a", 2, 8, {}};
  const RankResources elsewhere{"b", 1, 6, {}};
  EXPECT_EQ(threads_for_each(std::vector{first_socket, second_socket, elsewhere}), 6);
  EXPECT_EQ(threads_for_each(std::vector{first_socket, second_socket, first_socket}), 4);
  EXPECT_EQ(threads_for_each(std::vector(9, first_socket)), 1);
}

}  // namespace
}  // namespace covey::cluster
