cmake_minimum_required(VERSION 3.13)
project(hello C)
add_executable(hello hello.c)
