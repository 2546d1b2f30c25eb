//! A module that needs no bitcode: `int f(int a) { asm(TEMPLATE : "=r"(result) : "r"(a), "i"(5), "m"(*a)); return result; }`

use smallvec::smallvec;
use tsugi_base::Id;

use super::*;

pub fn module(template: &str, core: Core) -> Module {
    let mut module =
        Module { attributes: vec![Attributes::default()], is_embedded: core.is_embedded(), ..Module::default() };
    let ty = module.types.add(Type::Integer(32));
    module.globals.push(Global {
        name: "f".into(),
        kind: GlobalKind::Function { has_body: true, attributes: 0 },
        value_type: module.types.add(Type::Function(Signature {
            result: ty,
            parameters: vec![ty],
            is_variadic: false,
        })),
        linkage: Linkage::External,
        visibility: Visibility::Default,
        alignment: None,
        section: None,
        comdat: None,
        is_thread_local: false,
    });
    let assembly = ValueKind::Assembly { template: template.into(), constraints: "=r,r,i,*m".into() };
    module.values = [assembly, ValueKind::Number(smallvec![5])].map(|kind| Value { ty, kind }).into();
    module
}

pub fn function(module: &Module) -> Function<'_> {
    let (id, [callee, five, argument, result]) = (GlobalId::new(0), std::array::from_fn(ValueId::new));
    let (signature, ty) = (module.globals[id].value_type, module.values[0].ty);
    let arguments = vec![argument, five, argument];
    let call = Call { callee, signature, arguments, attributes: 0, may_be_tail: false, must_be_tail: false };
    let block = vec![
        Instruction { id: InstructionId::new(0), operation: Operation::Call(call), result: Some(result) },
        Instruction { id: InstructionId::new(1), operation: Operation::Return(Some(result)), result: None },
    ];
    Function {
        module,
        id,
        signature: module.types.signature(signature).expect("it is a function"),
        attributes: &module.attributes[0],
        values: [(); 2].map(|()| Value { ty, kind: ValueKind::Local }).into(),
        blocks: vec![block].into(),
        metadata: Vec::new(),
        debug: FunctionDebug::default(),
    }
}
