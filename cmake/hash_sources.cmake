# cmake -DSOURCES=files -DSALT=text -DHEADER=file -DFUNCTION=name -DOUTPUT=file -P hash_sources.cmake defines
# the function, which the header declares.
set(hash ${SALT})
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} source_hash)
  string(SHA256 hash "${hash}${source_hash}")
endforeach()
file(WRITE ${OUTPUT} "#include \"${HEADER}\"
const char* graph_tune::${FUNCTION}() { return \"${hash}\"; }
")
