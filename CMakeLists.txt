cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(CovidScreen)

set(EXTENSION_CONTRIBUTORS "The CovidScreen contributors")
set(EXTENSION_DESCRIPTION "Lungs, opacities and a severity grade from a chest CT. Research software.")
set(EXTENSION_DEPENDS "NA")
set(EXTENSION_RECOMMENDS "PyTorch")
# example.org stands for the repository's public address, which it does not have yet. So it does in CovidScreen.json.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerCovidScreen")
set(EXTENSION_ICONURL "https://example.org/SlicerCovidScreen/raw/main/CovidScreen/Resources/Icons/CovidScreen.png")
set(EXTENSION_SCREENSHOTURLS "https://example.org/SlicerCovidScreen/raw/main/docs/images/panel.png")
set(EXTENSION_LICENSE_FILE ${CMAKE_CURRENT_SOURCE_DIR}/LICENSE)
set(EXTENSION_README_FILE ${CMAKE_CURRENT_SOURCE_DIR}/README.md)

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(CovidScreen)

# From here, and not from the module's folder: files listed as ../CovidScreenLib/... build, but are not installed.
file(GLOB_RECURSE LIBRARY_SCRIPTS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS CovidScreenLib/*.py)
file(GLOB_RECURSE LIBRARY_RESOURCES RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS Resources/*)
slicerMacroBuildScriptedModule(NAME CovidScreenLib SCRIPTS ${LIBRARY_SCRIPTS} RESOURCES ${LIBRARY_RESOURCES})

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
