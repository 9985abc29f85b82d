// Trains a model that scores an item against a user's history, and serves it from several threads.
// In the made-up data, a user clicks on an item if their history has another of its genre.

#include <serried/serried.h>

#include <cstdio>
#include <future>
#include <random>
#include <vector>

namespace sr = serried;

namespace {

constexpr int kItems = 200;
constexpr int kGenres = 10;
constexpr int kWidth = 16;
constexpr int kLongestHistory = 12;

struct Batch {
  sr::Ragged histories;
  sr::Tensor candidates;
  sr::Tensor clicks;
};

Batch draw_batch(std::mt19937& random, int users) {
  std::uniform_int_distribution any_item(0, kItems - 1);
  std::vector<std::vector<int>> histories(users);
  std::vector<int> candidates;
  std::vector<bool> clicks;
  for (std::vector<int>& history : histories) {
    candidates.push_back(any_item(random));
    clicks.push_back(false);
    history.resize(std::uniform_int_distribution(0, kLongestHistory)(random));
    for (int& item : history) {
      item = any_item(random);
      if (item % kGenres == candidates.back() % kGenres) clicks.back() = true;
    }
  }
  return {sr::Ragged::from_lists(histories), sr::asarray(candidates), sr::asarray(clicks)};
}

sr::Tensor initial_embeddings(std::mt19937& random) {
  std::normal_distribution<float> normal(0, 0.3F);
  std::vector<float> values(kItems * kWidth);
  for (float& value : values) value = normal(random);
  return sr::reshape(sr::asarray(values), {kItems, kWidth});
}

/// The log-odds of a click: a soft maximum of how alike the candidate and each past item are.
sr::Tensor score(const sr::Tensor& embeddings, const sr::Ragged& histories,
                 const sr::Tensor& candidates) {
  const sr::Tensor past = sr::take(embeddings, histories, 0);
  const sr::Tensor candidate = sr::expand_dims(sr::take(embeddings, candidates, 0), 1);
  return sr::log(sr::sum(sr::exp(sr::sum(past * candidate, -1) - 4), 1) + 1e-3);
}

sr::Tensor loss(const sr::Tensor& embeddings, const sr::Ragged& histories,
                const sr::Tensor& candidates, const sr::Tensor& clicks) {
  const sr::Tensor odds = score(embeddings, histories, candidates);
  return sr::mean(sr::softplus(sr::where(clicks, -odds, odds)));
}

sr::Tensor train(std::mt19937& random) {
  const sr::Function step = sr::compile([](const sr::Tensors& arguments) {
    const sr::Tensors results = sr::value_and_grad(loss)(arguments);
    return sr::Tensors{results[0], arguments[0] - 10 * results[1]};
  });
  sr::Tensor embeddings = initial_embeddings(random);
  for (int number = 0; number <= 1000; ++number) {
    const auto [histories, candidates, clicks] = draw_batch(random, 512);
    const sr::Tensors results = step(embeddings, histories, candidates, clicks);
    embeddings = results[1];
    if (number % 250 == 0) std::printf("step %4d: loss %.3f\n", number, results[0].item<double>());
  }
  return embeddings;
}

/// The share of right answers to requests of 1 to 100 users.
double serve(const sr::Function& model, const sr::Tensor& embeddings, unsigned seed) {
  std::mt19937 random(seed);
  double right = 0;
  double asked = 0;
  for (int users = 1; users <= 100; ++users) {
    const auto [histories, candidates, clicks] = draw_batch(random, users);
    const sr::Tensor odds = model(embeddings, histories, candidates)[0];
    right += sr::sum((odds > 0) == clicks).item<double>();
    asked += users;
  }
  return right / asked;
}

}  // namespace

int main() try {
  std::mt19937 random(0);
  const sr::Tensor embeddings = train(random);

  const sr::Inference needs =
      sr::infer(score, {"f32[200, 16]", "i32[users, ragged]", "i32[users]"});
  std::printf("a request gives %s, and takes %s bytes\n", to_string(needs.results[0]).c_str(),
              to_string(needs.peak_memory).c_str());

  const sr::Function model = sr::compile(score);
  std::vector<std::future<double>> servers;
  for (const unsigned seed : {1, 2, 3, 4})
    servers.push_back(std::async(std::launch::async, serve, model, embeddings, seed));
  double accuracy = 0;
  for (auto& server : servers) accuracy += server.get() / static_cast<double>(servers.size());
  std::printf("accuracy: %.3f\n", accuracy);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
