from tvmlite._core.dlpack_abi cimport DLPackExchangeAPI
from tvmlite._core.storage cimport Storage


cdef DLPackExchangeAPI* exchange_api(type cls) except? NULL
cpdef Storage import_array(source)
