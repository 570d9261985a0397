// Stands in for cuda/pool_ptx.cuh. On the host the templates of pool.cu serve float too.
#pragma once
