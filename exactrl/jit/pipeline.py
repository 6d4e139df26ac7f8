"""Our changes to the stages in which numba compiles one function. This uses numba's private parts."""

from types import FunctionType, SimpleNamespace
from typing import Any

from llvmlite import binding
from numba import config
from numba.core import codegen, compiler, compiler_machinery, errors, typed_passes

from exactrl.jit import CompileError, surprises
from exactrl.jit.messages import short_message

GUARD_COMPILER = "__guard_compiler__"  # the global of a user's function that compiles the guards to put into it

_DEFAULT_FLAGS = compiler.Flags().values()
_pipelines: list[Any] = []  # one serves all our functions, since none of their options changes its passes


class _Flags(compiler.Flags):  # type: ignore[misc]
    """numba reads all the options whenever it looks up an overload. This reads them at once."""

    def values(self) -> dict[str, Any]:
        return _DEFAULT_FLAGS | self._values


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _PreventSurprises(compiler_machinery.FunctionPass):  # type: ignore[misc]
    _name = "exactrl_prevent_surprises"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        surprises.refuse(state)
        compile_guard = state.func_id.func.__globals__.get(GUARD_COMPILER)
        if compile_guard is None or not surprises.add_guards(state, compile_guard):
            return False
        typed_passes.NopythonTypeInference().run_pass(state)
        return True


class _Library(codegen.JITCodeLibrary):  # type: ignore[misc]
    """The code of a function, which LLVM optimises once all its callees are linked in."""

    def _optimize_functions(self, module: Any) -> None:
        """Only tidy each function. numba would optimise it in full here, and again in each caller."""
        passes = binding.create_new_module_pass_manager()
        if not hasattr(passes, "add_sroa_pass"):  # as with numba 0.61
            super()._optimize_functions(module)
            return
        module.data_layout = self._codegen._data_layout
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_instruction_combine_pass()
        passes.add_refprune_pass()
        passes.run(module, binding.create_pass_builder(self._codegen._tm, binding.create_pipeline_tuning_options(0)))


class _InlineOnly(_Library):
    """The code of a callee, which never runs by itself. It is optimised and emitted as part of its callers."""

    codegen = SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _NotUnrolled(_Library):
    """Code with many short loops, as over the actions of a state. Unrolling those costs time and gains none."""

    def _optimize_final_module(self) -> None:
        for level in (0, int(config.OPT)):  # the first round only inlines, so that reference counts cancel
            options = binding.create_pipeline_tuning_options(speed_level=level)
            options.loop_unrolling, options.slp_vectorization = False, bool(config.SLP_VECTORIZE)
            options.loop_vectorization = bool(config.LOOP_VECTORIZE)
            builder = binding.create_pass_builder(self._codegen._tm, options)
            passes = builder.getModulePassManager()
            passes.add_refprune_pass()
            passes.run(self._final_module, builder)


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    """Compiles a function, with its callees, to machine code."""

    library_class: type = _Library

    def define_pipelines(self) -> list[Any]:
        if not _pipelines:
            pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            pipeline.add_pass_after(_PreventSurprises, typed_passes.NopythonTypeInference)
            pipeline.finalize()
            _pipelines.append(pipeline)
        return _pipelines

    def compile_extra(self, function: FunctionType) -> Any:
        """The innermost function that fails raises an error that is not numba's, which its callers let through."""
        self.state.flags = _Flags(self.state.flags)
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        try:
            result = super().compile_extra(function)
        except (errors.ForceLiteralArg, CompileError):
            raise
        except Exception as error:  # numba fails with errors of any kind
            raise CompileError(short_message(error, function)) from None
        if self.library_class is not _InlineOnly:  # the callees had no machine code in which to keep their constants
            for environment in result._find_referenced_environments():
                result.codegen.set_env(environment.env_name, environment)
        return result


class EntryPointCompiler(KernelCompiler):
    """Compiles a function of objects, such as the loop of acting and learning."""

    library_class = _NotUnrolled


class CalleeCompiler(KernelCompiler):
    """Compiles a function only as far as its callers need it."""

    library_class = _InlineOnly
