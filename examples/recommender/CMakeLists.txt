cmake_minimum_required(VERSION 3.25)
project(Recommender LANGUAGES CXX)

find_package(Serried REQUIRED)
find_package(Threads REQUIRED)

add_executable(recommender main.cpp)
target_link_libraries(recommender PRIVATE Serried::serried Threads::Threads)
