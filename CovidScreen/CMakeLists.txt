set(MODULE_SCRIPTS
  CovidScreen.py
  )
set(MODULE_RESOURCES
  Resources/Icons/CovidScreen.png
  Resources/UI/CovidScreen.ui
  )
slicerMacroBuildScriptedModule(
  NAME CovidScreen
  SCRIPTS ${MODULE_SCRIPTS}
  RESOURCES ${MODULE_RESOURCES}
  WITH_GENERIC_TESTS
  )

if(BUILD_TESTING)
  slicer_add_python_unittest(SCRIPT CovidScreen.py)
endif()
