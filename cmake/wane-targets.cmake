# Defines wane::wane and wane::wane_static, for a source build and for an installed tree alike.
# The includer sets wane_include_dir, wane_library_dir and wane_target_scope.

add_library(wane::wane SHARED IMPORTED ${wane_target_scope})
add_library(wane::wane_static STATIC IMPORTED ${wane_target_scope})
set_target_properties(wane::wane wane::wane_static PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${wane_include_dir}")
set_target_properties(wane::wane_static PROPERTIES
  IMPORTED_LOCATION "${wane_library_dir}/libwane.a")

if(APPLE)
  set_target_properties(wane::wane PROPERTIES
    IMPORTED_LOCATION "${wane_library_dir}/libwane.0.dylib"
    IMPORTED_SONAME @rpath/libwane.0.dylib)
  set_target_properties(wane::wane_static PROPERTIES INTERFACE_LINK_LIBRARIES iconv)
else()
  set_target_properties(wane::wane PROPERTIES
    IMPORTED_LOCATION "${wane_library_dir}/libwane.so.0"
    IMPORTED_SONAME libwane.so.0)
  # A plugin that contains wane must stay mapped: thread-local destructors outlive dlclose.
  set_target_properties(wane::wane_static PROPERTIES
    INTERFACE_LINK_LIBRARIES "util;rt;pthread;m;dl"
    INTERFACE_LINK_OPTIONS "LINKER:-z,nodelete")
endif()
