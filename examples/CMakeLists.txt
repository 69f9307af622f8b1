# A project of its own, which uses an installed sard.
cmake_minimum_required(VERSION 4.4)
project(sard_examples LANGUAGES C)

find_package(sard 0.1 REQUIRED)

foreach(example classify generate)
    add_executable(${example} ${example}.c)
    target_link_libraries(${example} PRIVATE sard::sard)

    add_executable(${example}-static ${example}.c)
    target_link_libraries(${example}-static PRIVATE sard::static)
endforeach()
