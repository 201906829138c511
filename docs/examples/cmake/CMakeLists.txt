cmake_minimum_required(VERSION 3.16)
project(square C)

add_executable(square src/square.c)
install(TARGETS square)
